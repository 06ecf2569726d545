"""Views along one axis, which translators share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ferrule.net import DType, Value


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


def take(x: Value, axis: int, positions: ArrayLike) -> Value:
    """The elements at known positions: a view if they are regular, else a gather."""
    indices = np.asarray(positions, np.int64)
    count, steps = len(indices), set(np.diff(indices).tolist())
    if len(steps) <= 1 and 0 not in steps:
        return narrow(x, axis, int(indices[0]), count, max(steps, default=1))
    repeats = int((indices == 0).sum())
    if repeats and np.array_equal(indices, np.arange(count) // repeats):
        return remap_axis(x, axis, f"i floordiv {repeats}", count)
    return x.builder.gather(x, x.builder.constant(indices, DType.i32), axis)
