"""Reductions and scans of any element type. A kind is "sum", "mean", "prod", "max" or "min"."""

import math
from collections.abc import Sequence

from ferrule.composites.axes import narrow, replaced
from ferrule.net import DType, Value

LARGEST_EXACT_F32 = 1 << 24
STEPS = {"sum": "add", "mean": "add", "prod": "mul", "max": "max", "min": "min"}
NEUTRALS = {"sum": 0, "prod": 1}


def reduce(kind: str, x: Value, axes: Sequence[int]) -> Value:
    """Keeps the axes. `net.reduce` works in f32, so integers are folded in halves instead."""
    net = x.builder
    if not x.dtype.is_integer:
        wide = x if x.dtype.is_float else net.cast(x, DType.f32)
        return net.cast(net.reduce(kind, wide, axes, keep_dims=True), x.dtype)
    count = math.prod(x.shape[axis] for axis in axes)
    for axis in axes:
        while half := x.shape[axis] // 2:
            folded = net.binary(STEPS[kind], narrow(x, axis, 0, half), narrow(x, axis, half, half))
            x = net.concat([folded, narrow(x, axis, 2 * half, 1)], axis) if x.shape[axis] % 2 else folded
    return x / count if kind == "mean" else x


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean, and the variance without a correction. They are in f32, and keep the axes.

    A rounded mean is off by a share of the elements' size, which for large elements swamps their spread. The
    distances from it are small and exact, so taking out their own mean removes that error. A norm is lowered
    to the same steps, which lets it share them with its running statistics.
    """
    x = x.builder.cast(x, DType.f32)
    mean = reduce("mean", x, axes)
    distance = x - mean
    deviation = distance - reduce("mean", distance, axes)
    return mean, reduce("mean", deviation * deviation, axes)


def scan(kind: str, x: Value, axis: int, *, reverse: bool = False, exclusive: bool = False) -> Value:
    """A running sum or product. Each step doubles the number of elements in it."""
    net = x.builder

    def earlier(y: Value, distance: int) -> Value:
        low, high = (replaced([0] * y.rank, axis, amount) for amount in (distance, -distance))
        return net.pad(y, *((high, low) if reverse else (low, high)), value=NEUTRALS[kind])

    y = net.cast(x, DType.f32) if x.dtype.is_float else x
    for power in range((x.shape[axis] - 1).bit_length()):
        y = net.binary(STEPS[kind], y, earlier(y, 2**power))
    return net.cast(earlier(y, 1) if exclusive else y, x.dtype)
