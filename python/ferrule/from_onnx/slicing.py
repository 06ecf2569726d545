"""Slice and Split."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ferrule.composites.axes import take
from ferrule.composites.indexing import wrapped
from ferrule.from_onnx.node import Node, NotConstantError, Translator
from ferrule.from_onnx.offsets import bounds_of, constant_difference, constant_of
from ferrule.from_onnx.tensors import Tensor, as_value, code_of, filled, numpy_type
from ferrule.net import Builder, DType, Extent, Size, Value, shapes
from ferrule.net.extent import bounds, ceil_div, condition, equal, is_static, maximum, minimum
from ferrule.net.shapes import require

_STARTS, _ENDS = 1, 2


class _Run(NamedTuple):
    first: Size
    length: Size
    step: int = 1


def _part(b: Builder, x: Tensor, chosen: Mapping[int, _Run]) -> Tensor:
    runs = [chosen.get(axis, _Run(0, size)) for axis, size in enumerate(x.shape)]
    starts, shape = [run.first for run in runs], [run.length for run in runs]
    if 0 in shape:
        return filled(b, shape, np.zeros((), numpy_type(code_of(x))))
    if not (isinstance(x, np.ndarray) and is_static(starts + shape)):
        return b.slice(as_value(b, x), starts, shape, [run.step for run in runs])
    for axis, (first, length, step) in chosen.items():
        x = x.take(np.arange(int(length)) * step + int(first), axis)
    return x


def _between(start: Size, end: Size, step: int, size: Size) -> _Run:
    """Unlike Python, ONNX starts at the first element when a backward slice starts before it."""
    start, end = (_from_start(bound, size) for bound in (start, end))
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step > 0:
        first = maximum(start, 0)
        return _Run(first, maximum(ceil_div(minimum(end, size) - first, step), 0), step)
    first = minimum(maximum(start, 0), size - 1)
    return _Run(first, maximum(ceil_div(first - maximum(end, -1), -step), 0), step)


def _from_start(bound: Size, size: Size) -> Size:
    """The huge numbers that stand for no bound are brought in, to just beyond the longest axis."""
    beyond = bounds(size)[1] + 1
    bound = bound if isinstance(bound, Extent) else min(max(bound, -beyond), beyond)
    return bound + size * condition("<", bound, 0)


def _moving_positions(n: Node, place: int, size: Size, step: int) -> Value:
    """For bounds known at run time. Where ONNX's slice would be shorter, that is an overrun."""
    b, span = n.b, constant_difference(n, _ENDS, _STARTS, place)
    if span is None:
        index = _STARTS if constant_of(n, _STARTS, place) is None else _ENDS
        raise NotConstantError("starts" if index == _STARTS else "ends", n.value(index))
    count = ceil_div(span if step > 0 else -span, abs(step))
    unfixed = f"with its end {span!s} after its start, its length along an axis of {size!s} is not fixed"
    n.require(condition(">", count, 0), unfixed)
    n.require(condition("<=", count, ceil_div(size, abs(step))), unfixed)
    offsets = b.iota([count], 0, DType.i64) * step
    least, most = bounds_of(n, _STARTS, place) or (-1, size)
    from_zero = condition(">=", minimum(least, least + span), 0)
    if from_zero == condition("<", maximum(most, most + (count - 1) * step), size) == 1:
        return b.cast(take(n.value(_STARTS), 0, place), DType.i64) + offsets
    start, end = (wrapped(take(n.value(index), 0, place), size) for index in (_STARTS, _ENDS))
    first = b.min(b.max(start, 0), size if step > 0 else size - 1)
    last = first + (count - 1) * step
    overruns = b.compare("ge", last, b.min(end, size)) if step > 0 else b.compare("le", last, b.max(end, -1))
    n.overruns.note_slice(overruns)
    return first + offsets


def _slice(n: Node) -> Tensor:
    x, count = n.tensor(0), int(n.tensor(_STARTS).size)
    require(n.tensor(_ENDS).size == count, "it needs as many ends as starts")
    axes = shapes.axes(n.ints(3, range(count)), len(x.shape))
    chosen, moving = {}, {}
    for place, axis, step in zip(range(count), axes, n.ints(4, [1] * count), strict=True):
        size, start, end = x.shape[axis], constant_of(n, _STARTS, place), constant_of(n, _ENDS, place)
        if start is None or end is None:
            moving[axis] = _moving_positions(n, place, size, step)
        else:
            chosen[axis] = _between(start, end, step, size)
    y = _part(n.b, n.value(0) if isinstance(x, Value) else x, chosen)
    for axis, positions in moving.items():
        y = n.b.gather(as_value(n.b, y), positions, axis)
    return y


def parts_of(n: Node, x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    size = x.shape[axis]
    for holds in equal(sum(sizes), size), *(condition(">=", each, 0) for each in sizes):
        n.require(holds, f"cannot split {size!s} elements into {sizes}")
    starts = itertools.accumulate(sizes, initial=0)
    return [_part(n.b, x, {axis: _Run(*pair)}) for pair in zip(starts, sizes, strict=False)]


def _split(n: Node) -> list[Tensor]:
    x = n.value(0)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    size, count = x.shape[axis], n.attribute("num_outputs", n.output_count)
    longest = ceil_div(size, count)
    return parts_of(n, x, axis, n.sizes(1, [longest] * (count - 1) + [size - longest * (count - 1)]))


TRANSLATORS: dict[str, Translator] = {"Slice": _slice, "Split": _split}
