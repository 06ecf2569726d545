"""Reading at positions which tensors give, by NumPy's rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import replaced, within
from ferrule.net import Array, Builder, DType, Extent, Shape, Size, Value, shapes
from ferrule.net.dtype import LARGEST_I32
from ferrule.net.extent import bounds, condition, is_static, product
from ferrule.net.shapes import require


@dataclass(frozen=True)
class Counter:
    """The index that counts up along the one long axis of a shape, whose extent varies."""

    shape: Shape
    axis: int


# An array where the positions are known at import.
Index = Value | Array | Counter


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
    if isinstance(index, Counter):
        return net.iota(index.shape, index.axis, DType.i64)
    return index if isinstance(index, Value) else net.constant(index, DType.i64)


def wrapped(index: Value, size: Size | Value) -> Value:
    """In i64, and counted from the start."""
    net = index.builder
    wide = net.cast(index, DType.i64)
    return net.select(net.compare("lt", wide, 0), wide + size, wide)


def without_wrapping(index: Index, size: Size) -> Index:
    """For an op that does not count from the end: a negative index is out of range."""
    if not isinstance(index, Value | Counter):
        require(bool((index >= 0).all()), "an index is negative, and this op does not count from the end")
    if not isinstance(index, Value) or index.builder.is_within(index, size):
        return index
    net, outside = index.builder, max(bounds(size)[1], LARGEST_I32)
    index = net.promoted(index) if outside == LARGEST_I32 else net.cast(index, DType.i64)
    return net.select(net.compare("lt", index, 0), outside, index)


def _merged(net: Builder, shape: Shape, given: Mapping[int, Index]) -> Index:
    """An index that is out of range on its own axis stays out of range, and names no other element."""
    checked = {axis: _checked(net, index, shape[axis]) for axis, index in given.items()}
    if len(checked) == 1:
        return next(iter(checked.values()))
    known, unknown = np.zeros((), np.int64), []
    for axis, index in checked.items():
        size, stride = shape[axis], product(shape[later] for later in given if later > axis)
        if isinstance(index, np.ndarray) and not isinstance(stride, Extent) and (index >= 0).all():
            known = np.asarray(known + index * stride)
        else:
            unknown.append((index, size, stride))
    if not unknown:
        return known
    merged, inside = as_value(net, known), (always := net.constant(True))
    for index, size, stride in unknown:
        place = as_value(net, index)
        is_safe = net.is_within(place, size)
        place = net.cast(place, DType.i64) if is_safe else wrapped(place, size)
        merged += place * stride
        if isinstance(index, Value) and not is_safe:
            inside &= net.compare("ge", place, 0) & net.compare("lt", place, size)
    places = product(shape[axis] for axis in given)
    if inside is not always:
        merged = net.select(inside, merged, places)
    # One that is stored is read in half the time.
    return net.cast(merged, DType.i32) if bounds(places)[1] <= LARGEST_I32 else merged


def _checked(net: Builder, index: Index, size: Size) -> Index:
    """Only a tensor's positions may be out of range after this."""
    if isinstance(index, Counter):
        net.assume(condition("<=", index.shape[index.axis], size))
    return index if isinstance(index, Value | Counter) else within(net, index, size)


def counters(shape: Sequence[Size]) -> list[Index]:
    """For each axis, the index that counts up along it."""
    lines = (tuple(replaced([1] * len(shape), axis, size)) for axis, size in enumerate(shape))
    return [
        np.arange(line[axis]).reshape(line) if is_static(line) else Counter(line, axis)
        for axis, line in enumerate(lines)
    ]


def on_every_axis(x: Value, index: Index, axis: int) -> list[Index]:
    """The indices that a gather or scatter of elements implies: each other axis counts up."""
    require(x.rank > 0 and len(index.shape) > 0, "scalars are not supported")
    require(len(index.shape) == x.rank, f"the indices need rank {x.rank}, got {len(index.shape)}")
    indices = counters(index.shape)
    indices[axis] = index
    return indices


def read_elements(x: Value, index: Value | Array, axis: int, positions: Callable[[Index], Index]) -> Value:
    """`torch.gather`, with the op's own rule for negative `positions`.

    Outer and inner axes along which the index only repeats are left whole, so that it stays small.
    """
    axis = shapes.axis(axis, x.rank)
    if not isinstance(index, Value) or index.rank != x.rank:
        return read(x, on_every_axis(x, positions(index), axis))
    net, source = x.builder, x.builder.unbroadcast(index)
    own = (1,) * (index.rank - source.rank) + source.shape
    needed = [a for a in range(x.rank) if a == axis or own[a] != 1 or index.shape[a] != x.shape[a]]
    first, end = needed[0], needed[-1] + 1
    indices = counters(index.shape[first:end])
    indices[axis - first] = positions(
        net.broadcast(net.reshape(source, own[first:end]), index.shape[first:end])
    )
    return read(x, [*[None] * first, *indices])


def read(x: Value, indices: Sequence[Index | None]) -> Value:
    """`x[indices]`, where None leaves an axis whole."""
    if corner := _corner(x, indices):
        return corner
    rows = Rows.of(x, indices)
    return x.builder.gather(rows.table, as_value(x.builder, rows.index), rows.axis)


def _corner(x: Value, indices: Sequence[Index | None]) -> Value | None:
    """A view, if the indices of the first axes each count up along an axis of their own, in that order."""
    given = [index for index in indices if index is not None]
    if not len(given) == len(indices) <= x.rank or all(is_static(index.shape) for index in given):
        return None
    long_axes = [a - len(index.shape) for index in given for a, size in enumerate(index.shape) if size != 1]
    if long_axes != sorted(set(long_axes)) or not all(map(_counts_within, given, x.shape)):
        return None
    net, rest = x.builder, x.shape[len(given) :]
    corner = net.slice(x, [0] * x.rank, [*(product(index.shape) for index in given), *rest])
    return net.reshape(corner, [*shapes.broadcast(*(index.shape for index in given)), *rest])


def _counts_within(index: Index, size: Size) -> bool:
    """Only a tensor needs the proof that it is in range: for the others, a slice demands what a read does."""
    if isinstance(index, Value):
        return index.builder.counts_up(index) and index.builder.is_within(index, size)
    return isinstance(index, Counter) or np.array_equal(index.reshape(-1), np.arange(index.size))
