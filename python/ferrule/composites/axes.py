"""Views along one axis."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ferrule.net import Array, Builder, DType, Extent, Size, Value
from ferrule.net.extent import condition
from ferrule.net.shapes import require

_Entry = TypeVar("_Entry", bound=Size)
_New = TypeVar("_New", bound=Size)


def replaced(entries: Sequence[_Entry], axis: int, *new: _New) -> list[_Entry | _New]:
    axis %= len(entries)
    return [*entries[:axis], *new, *entries[axis + 1 :]]


def narrow(x: Value, axis: int, start: Size, count: Size, step: Size = 1) -> Value:
    starts, steps = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
    return x.builder.slice(x, starts, replaced(x.shape, axis, count), steps)


def flip(x: Value, axis: int) -> Value:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def along(x: Value, axis: int, entries: ArrayLike, dtype: DType) -> Value:
    """A constant that broadcasts against `x`, and varies along one of its axes."""
    return x.builder.constant(np.reshape(entries, replaced([1] * x.rank, axis, -1)), dtype)


def counting(x: Value, axis: int, dtype: DType, start: Size = 0) -> Value:
    """The positions along one of its axes, plus `start`, in a shape that broadcasts against `x`."""
    size = x.shape[axis]
    if isinstance(size, Extent) or isinstance(start, Extent):
        return x.builder.iota(replaced([1] * x.rank, axis, size), axis, dtype, start=start)
    return along(x, axis, np.arange(size) + start, dtype)


def remap_axis(x: Value, axis: int, index: str, size: Size, *more: Size) -> Value:
    """Reads `x` at `index`, an affine expression of `i` along the axis and `t` along an added last one."""
    axis %= x.rank
    names = ["i" if each == axis else f"d{each}" for each in range(x.rank)]
    source = [index if name == "i" else name for name in names]
    by = f"({', '.join(names + ['t'] * len(more))}) -> ({', '.join(source)})"
    return x.builder.remap(x, by, [*replaced(x.shape, axis, size), *more])


def from_start(positions: ArrayLike, size: int) -> Array:
    """Refuses a position that is out of range. A negative one counts from the end."""
    indices = np.asarray(positions, np.int64)
    inside = bool(((-size <= indices) & (indices < size)).all())
    require(inside, f"an index is out of range for a dimension of {size}")
    return np.asarray(indices % size)


def within(net: Builder, positions: ArrayLike, size: Size) -> Array:
    """As `from_start`, but in an extent that varies the negative ones stay, and it must be long enough."""
    if not isinstance(size, Extent):
        return from_start(positions, size)
    indices = np.asarray(positions, np.int64)
    is_inside = condition(">", size, int(np.maximum(indices, ~indices).max(initial=-1)))
    require(is_inside != 0, f"an index is out of range for a dimension of {size.text}")
    net.assume(is_inside)
    return indices


def take(x: Value, axis: int, positions: ArrayLike) -> Value:
    """The elements at known positions: a view if they are regular, else a gather."""
    indices = within(x.builder, positions, x.shape[axis])
    flat, net = indices.reshape(-1), x.builder
    require(flat.size > 0, "empty tensors are not supported")
    steps, repeats = set(np.diff(flat).tolist()), int((flat == 0).sum())
    if len(steps) <= 1 and 0 not in steps and flat.min() >= 0:
        y = narrow(x, axis, int(flat[0]), flat.size, max(steps, default=1))
    elif repeats and np.array_equal(flat, np.arange(flat.size) // repeats):
        y = remap_axis(x, axis, f"i floordiv {repeats}", flat.size)
    else:
        y = net.gather(x, net.constant(flat, DType.i32), axis)
    return net.reshape(y, replaced(x.shape, axis, *indices.shape))
