"""Reductions and scans of any element type. A kind is "sum", "mean", "prod", "max" or "min"."""

from collections.abc import Sequence

from ferrule.composites.axes import narrow, replaced
from ferrule.net import DType, Value
from ferrule.net.extent import bounds, product

NEUTRALS = {"sum": 0, "prod": 1}


def reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    """Keeps the axes. The mean of integers is rounded towards zero."""
    net = x.builder
    if x.dtype is DType.i1:
        y = reduce(kind, net.cast(x, DType.f32), axes)
        may_be_empty = any(bounds(x.shape[axis])[0] < 1 for axis in axes)
        # The maximum of no elements is minus infinity, which a cast takes for true.
        return net.compare("gt", y, 0) if may_be_empty else net.cast(y, x.dtype)
    if kind == "mean" and x.dtype.is_integer:
        total = reduce("sum", net.promoted(x), axes)
        return net.cast(total / product(x.shape[axis] for axis in axes), x.dtype)
    return net.reduce(kind, x, axes, keep_dims=True)


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean, and the variance without a correction. They are in f32, and keep the axes.

    A mean of its own is accurate even where it is far smaller than the spread.
    """
    net = x.builder
    x = x if x.dtype.is_float else net.cast(x, DType.f32)
    mean = reduce("mean", net.cast(x, DType.f32), axes)
    if not axes:
        return mean, mean - mean
    return mean, net.reshape(narrow(net.norm_statistics(x, axes), -1, 2, 1), mean.shape)


def scan(kind: str, x: Value, axis: int, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """A running sum or product. If it is `exclusive`, an element's own is left out."""
    if exclusive:
        low, high = (replaced([0] * x.rank, axis, -step if reverse else step) for step in (1, -1))
        x = x.builder.pad(x, low, high, value=NEUTRALS[kind])
    return x.builder.scan(kind, x, axis, reverse=reverse)
