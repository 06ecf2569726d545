"""Pools over windows that are listed, for the types, shapes and results that `net`'s own pools lack."""

import math
from collections.abc import Sequence

import numpy as np

from ferrule.composites.axes import replaced, take
from ferrule.composites.reductions import reduce
from ferrule.net import Array, DType, Value
from ferrule.net.shapes import require

# For each of a tensor's last axes, a row of positions for each window. Repeating one changes no maximum.
Windows = Sequence[Array]


def sliding(size: int, count: int, taps: int, stride: int, padding: int, dilation: int) -> Array:
    """A tap in the padding repeats the nearest one of its window that is not."""
    positions = np.arange(count)[:, None] * stride - padding + np.arange(taps) * dilation
    first = np.where(positions >= 0, positions, size).min(1, keepdims=True)
    last = np.where(positions < size, positions, -1).max(1, keepdims=True)
    require(bool((first <= last).all()), "a window lies wholly in the padding")
    return np.asarray(positions.clip(first, last))


def adaptive(size: int, count: int) -> Array:
    bounds = np.arange(count + 1)[:, None] * size
    starts, ends = bounds[:-1] // count, -(-bounds[1:] // count)
    return np.asarray(np.minimum(starts + np.arange((ends - starts).max()), ends - 1))


def _spread(x: Value, windows: Windows) -> tuple[Value, list[int]]:
    """Each pooled axis becomes two, for the window and for the tap. The list has those of the taps."""
    first = x.rank - len(windows)
    for number, positions in enumerate(windows):
        x = take(x, first + 2 * number, positions)
    return x, list(range(first + 1, x.rank, 2))


def maxima(x: Value, windows: Windows) -> Value:
    """It keeps an axis of 1 after each pooled one, as does `places_of_maxima`."""
    taps, axes = _spread(x, windows)
    return reduce("max", taps, axes)


def places_of_maxima(x: Value, windows: Windows) -> Value:
    """The offset in its plane of each window's last NaN, or else of its first maximum, as in PyTorch."""
    net, (taps, axes) = x.builder, _spread(x, windows)
    sizes = [*map(int, x.shape[-len(windows) :])]
    dtype = DType.i32 if math.prod(sizes) < np.iinfo(np.int32).max else DType.i64
    offsets = net.constant(0, dtype)
    for axis, size, positions in zip(axes, sizes, windows, strict=True):
        shape = replaced([1] * (taps.rank - 1), axis - 1, *positions.shape)
        offsets = offsets * size + net.constant(positions.reshape(shape), dtype)
    is_largest = net.compare("eq", taps, reduce("max", taps, axes))
    # One maximum finds both: a NaN's key is its offset plus 1, and a number's is its offset negated.
    keys = net.select(
        net.compare("ne", taps, taps), offsets + 1, net.select(is_largest, -offsets, -math.prod(sizes))
    )
    best = reduce("max", keys, axes)
    return net.cast(net.select(net.compare("gt", best, 0), best - 1, -best), DType.i64)
