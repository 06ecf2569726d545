"""Views along one axis."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ferrule.net import Array, DType, Value
from ferrule.net.shapes import require


def replaced(entries: Sequence[int], axis: int, *new: int) -> list[int]:
    axis %= len(entries)
    return [*entries[:axis], *new, *entries[axis + 1 :]]


def narrow(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    starts, steps = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
    return x.builder.slice(x, starts, replaced(x.shape, axis, count), steps)


def along(x: Value, axis: int, entries: ArrayLike, dtype: DType) -> Value:
    """A constant that broadcasts against `x`, and varies along one of its axes."""
    return x.builder.constant(np.reshape(entries, replaced([1] * x.rank, axis, -1)), dtype)


def remap_axis(x: Value, axis: int, index: str, size: int, *more: int) -> Value:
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


def take(x: Value, axis: int, positions: ArrayLike) -> Value:
    """The elements at known positions: a view if they are regular, else a gather."""
    indices = from_start(positions, x.shape[axis])
    flat, net = indices.reshape(-1), x.builder
    require(flat.size > 0, "empty tensors are not supported")
    steps, repeats = set(np.diff(flat).tolist()), int((flat == 0).sum())
    if len(steps) <= 1 and 0 not in steps:
        y = narrow(x, axis, int(flat[0]), flat.size, max(steps, default=1))
    elif repeats and np.array_equal(flat, np.arange(flat.size) // repeats):
        y = remap_axis(x, axis, f"i floordiv {repeats}", flat.size)
    else:
        y = net.gather(x, net.constant(flat, DType.i32), axis)
    return net.reshape(y, replaced(x.shape, axis, *indices.shape))
