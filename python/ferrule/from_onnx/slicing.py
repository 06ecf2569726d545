"""Slice and Split."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ferrule.composites.axes import take
from ferrule.composites.indexing import wrapped
from ferrule.from_onnx.node import Node, NotConstantError, Translator
from ferrule.from_onnx.offsets import bounds_of, constant_difference, constant_of
from ferrule.from_onnx.tensors import Tensor, as_value, code_of, numpy_type
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require

_STARTS, _ENDS = 1, 2


def _part(x: Tensor, chosen: Mapping[int, range]) -> Tensor:
    ranges = [chosen.get(axis, range(size)) for axis, size in enumerate(x.shape)]
    shape = [len(entry) for entry in ranges]
    if 0 in shape:
        return np.zeros(shape, numpy_type(code_of(x)))
    if isinstance(x, Value):
        return x.builder.slice(x, [entry.start for entry in ranges], shape, [entry.step for entry in ranges])
    for axis, entries in chosen.items():
        x = x.take(np.array(entries, np.int64), axis)
    return x


def _moving_positions(n: Node, place: int, size: int, step: int) -> Value:
    """For bounds known at run time. Where ONNX's slice would be shorter, that is an overrun."""
    b, span = n.b, constant_difference(n, _ENDS, _STARTS, place)
    if span is None:
        index = _STARTS if constant_of(n, _STARTS, place) is None else _ENDS
        raise NotConstantError("starts" if index == _STARTS else "ends", n.value(index))
    count = len(range(0, span, step))
    fits = 0 < count <= len(range(0, size, abs(step)))
    require(fits, f"with its end {span} after its start, its length along an axis of {size} is not fixed")
    offsets = b.iota([count], 0, DType.i64) * step
    least, most = bounds_of(n, _STARTS, place) or (-1, size)
    if min(least, least + span) >= 0 and max(most, most + (count - 1) * step) < size:
        return b.cast(take(n.value(_STARTS), 0, place), DType.i64) + offsets
    start, end = (wrapped(take(n.value(index), 0, place), size) for index in (_STARTS, _ENDS))
    first = b.min(b.max(start, 0), size if step > 0 else size - 1)
    last = first + (count - 1) * step
    overruns = b.compare("ge", last, b.min(end, size)) if step > 0 else b.compare("le", last, b.max(end, -1))
    n.overruns.conditions.append(overruns)
    return first + offsets


def _slice(n: Node) -> Tensor:
    x, count = n.tensor(0), n.tensor(_STARTS).size
    require(n.tensor(_ENDS).size == count, "it needs as many ends as starts")
    axes = shapes.axes(n.ints(3, range(count)), len(x.shape))
    chosen, moving = {}, {}
    for place, axis, step in zip(range(count), axes, n.ints(4, [1] * count), strict=True):
        size, start, end = x.shape[axis], constant_of(n, _STARTS, place), constant_of(n, _ENDS, place)
        if start is None or end is None:
            moving[axis] = _moving_positions(n, place, size, step)
        else:
            # Unlike Python, ONNX starts at the first element when a backward slice starts before it.
            chosen[axis] = range(size)[max(start, -size) : end : step]
    y = _part(n.value(0) if isinstance(x, Value) else x, chosen)
    for axis, positions in moving.items():
        y = n.b.gather(as_value(n.b, y), positions, axis)
    return y


def parts_of(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    size = x.shape[axis]
    require(sum(sizes) == size and min(sizes) >= 0, f"cannot split {size} elements into {sizes}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_part(x, {axis: range(*pair)}) for pair in bounds]


def _split(n: Node) -> list[Tensor]:
    x = n.value(0)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    size, count = x.shape[axis], n.attribute("num_outputs", n.output_count)
    longest = -(-size // count)
    return parts_of(x, axis, n.ints(1, [longest] * (count - 1) + [size - longest * (count - 1)]))


TRANSLATORS: dict[str, Translator] = {"Slice": _slice, "Split": _split}
