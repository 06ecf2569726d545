"""Reading at positions which tensors give, by NumPy's rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import from_start, replaced
from ferrule.net import Array, Builder, DType, Value
from ferrule.net.shapes import require

# An array where the positions are known at import.
Index = Value | Array

_LARGEST_I32 = (1 << 31) - 1


@dataclass(frozen=True)
class Rows:
    """A tensor with its indexed axes merged into one: in their place if they are neighbours, else first."""

    table: Value
    axis: int
    index: Index
    # The original axes, in the order in which the table has them.
    order: list[int]

    @classmethod
    def of(cls, x: Value, indices: Sequence[Index | None]) -> "Rows":
        require(len(indices) <= x.rank, f"{len(indices)} indices are too many for rank {x.rank}")
        net, given = x.builder, {axis: index for axis, index in enumerate(indices) if index is not None}
        axes = list(given)
        place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        others = [axis for axis in range(x.rank) if axis not in given]
        order, sizes = [*others[:place], *axes, *others[place:]], [x.shape[axis] for axis in others]
        table = net.reshape(net.transpose(x, order), [*sizes[:place], -1, *sizes[place:]])
        return cls(table, place, _merged(net, x.shape, given), order)


def as_value(net: Builder, index: Index) -> Value:
    return index if isinstance(index, Value) else net.constant(index, DType.i64)


def wrapped(index: Value, size: int) -> Value:
    """In i64, and counted from the start."""
    net = index.builder
    wide = net.cast(index, DType.i64)
    return net.select(net.compare("lt", wide, 0), wide + size, wide)


def without_wrapping(index: Index, size: int) -> Index:
    """For an op that does not count from the end: a negative index is out of range."""
    if not isinstance(index, Value):
        require(bool((index >= 0).all()), "an index is negative, and this op does not count from the end")
        return index
    # The size itself would be out of range too, but a constant cannot follow a dynamic size.
    net, outside = index.builder, max(size, _LARGEST_I32)
    index = net.promoted(index) if outside == _LARGEST_I32 else net.cast(index, DType.i64)
    return net.select(net.compare("lt", index, 0), outside, index)


def _merged(net: Builder, shape: Sequence[int], given: Mapping[int, Index]) -> Index:
    """An index that is out of range on its own axis stays out of range, and names no other element."""
    known, unknown = np.zeros((), np.int64), []
    for axis, index in given.items():
        size, stride = shape[axis], math.prod(shape[later] for later in given if later > axis)
        if isinstance(index, Value):
            unknown.append((index, size, stride))
        else:
            known = np.asarray(known + from_start(index, size) * stride)
    if not unknown:
        return known
    if len(given) == 1:
        return unknown[0][0]
    merged, inside = as_value(net, known), net.constant(True)
    for index, size, stride in unknown:
        place = wrapped(index, size)
        merged += place * stride
        inside &= net.compare("ge", place, 0) & net.compare("lt", place, size)
    return net.select(inside, merged, math.prod(shape[axis] for axis in given))


def counters(shape: Sequence[int]) -> list[Index]:
    """For each axis, the index that counts up along it."""
    return [
        np.arange(size).reshape(replaced([1] * len(shape), axis, size)) for axis, size in enumerate(shape)
    ]


def on_every_axis(x: Value, index: Index, axis: int) -> list[Index]:
    """The indices that a gather or scatter of elements implies: each other axis counts up."""
    require(x.rank > 0 and len(index.shape) > 0, "scalars are not supported")
    require(len(index.shape) == x.rank, f"the indices need rank {x.rank}, got {len(index.shape)}")
    indices = counters(index.shape)
    indices[axis] = index
    return indices


def read(x: Value, indices: Sequence[Index | None]) -> Value:
    """`x[indices]`, where None leaves an axis whole."""
    rows = Rows.of(x, indices)
    return x.builder.gather(rows.table, as_value(x.builder, rows.index), rows.axis)
