"""Finding the largest or the smallest elements. NaN is above every number."""

import math

import numpy as np

from ferrule.composites.axes import along, replaced
from ferrule.composites.indexing import on_every_axis, read
from ferrule.composites.reductions import LARGEST_EXACT_F32, reduce
from ferrule.net import DType, Value
from ferrule.net.shapes import require

# Ranking compares every pair of a row. Picking takes a few launches for each element that is kept.
_LONGEST_RANKED = 1 << 14
_MOST_PICKS = 32
_PAIRS_PER_PICK = 1 << 20


def places(x: Value, axis: int) -> Value:
    """Each element's index along `axis`, in f32, which `net.reduce` takes."""
    size = x.shape[axis]
    require(size <= LARGEST_EXACT_F32, f"an axis of more than {LARGEST_EXACT_F32} elements is not supported")
    return along(x, axis, np.arange(size), DType.f32)


def place_of(kind: str, x: Value, axis: int, *, last: bool = False) -> Value:
    """The index of the first "max" or "min", or of a NaN if there is one. Keeps the axis."""
    net = x.builder
    x = x if x.dtype.is_integer else net.cast(x, DType.f32)
    found = net.compare("eq", x, reduce(kind, x, [axis])) | net.compare("ne", x, x)
    candidates = net.select(found, places(x, axis), -1 if last else x.shape[axis])
    return net.cast(reduce("max" if last else "min", candidates, [axis]), DType.i64)


def top_k(x: Value, count: int, axis: int, *, largest: bool) -> tuple[Value, Value]:
    """The elements in order, and their indices. Of equal elements, the first wins."""
    size = x.shape[axis]
    require(count <= size, f"cannot take {count} of {size} elements")
    can_pick, can_rank = x.dtype.is_float and count <= _MOST_PICKS, size <= _LONGEST_RANKED
    require(can_pick or can_rank, f"an axis longer than {_LONGEST_RANKED} gives at most {_MOST_PICKS} floats")
    picks = can_pick and (not can_rank or x.size * size > count * _PAIRS_PER_PICK)
    indices = x.builder.cast((_pick if picks else _rank)(x, count, axis % x.rank, largest), DType.i64)
    return read(x, on_every_axis(x, indices, axis)), indices


def _pick(x: Value, count: int, axis: int, largest: bool) -> Value:
    """Each round takes the best of the elements that are still free."""
    net, size = x.builder, x.shape[axis]
    is_nan, own = net.compare("ne", x, x), places(x, axis)
    key, free, picks = x if largest else -x, net.constant(True), []
    for _ in range(count):
        numbers = free & ~is_nan
        best = numbers & net.compare("eq", key, reduce("max", net.select(numbers, key, -math.inf), [axis]))
        number, nan = (reduce("min", net.select(each, own, size), [axis]) for each in (best, free & is_nan))
        first, second = (nan, number) if largest else (number, nan)
        picks.append(net.select(net.compare("lt", first, size), first, second))
        free &= net.compare("ne", own, picks[-1])
    return net.concat(picks, axis)


def _rank(x: Value, count: int, axis: int, largest: bool) -> Value:
    """An element's rank is the number of those ahead of it."""
    net, size = x.builder, x.shape[axis]

    def above(a: Value, b: Value) -> Value:
        return net.compare("gt", a, b) | (net.compare("ne", a, a) & net.compare("eq", b, b))

    own, other = (net.reshape(x, replaced(x.shape, axis, *pair)) for pair in ((size, 1), (1, size)))
    wins, loses = above(other, own), above(own, other)
    if not largest:
        wins, loses = loses, wins
    theirs = places(other, axis + 1)
    # Ties go by index. Comparing the indices alone would give a square of constants, which would be stored.
    ahead = wins | net.compare("lt", net.select(loses, size, theirs), places(own, axis))
    ranks = net.reshape(net.reduce("sum", net.cast(ahead, DType.f32), [axis + 1]), other.shape)
    wanted = net.compare("eq", ranks, along(other, axis, np.arange(count), DType.f32))
    return net.reduce("sum", net.select(wanted, theirs, 0), [axis + 1])
