"""Ops that read, take or change a size that depends on the data."""

import math
from typing import Any

from ferrule.composites.axes import replaced
from ferrule.composites.indexing import wrapped
from ferrule.composites.selecting import along
from ferrule.from_torch.forms.scalars import Scalar, assumed_bounds, counting, filling, value_of
from ferrule.from_torch.forms.selections.selection import (
    DEPENDS_ON_DATA,
    Mask,
    Selection,
    positions_in,
    rule,
    selected_axis,
    shape_with,
)
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.symbolic.symbols import size_of
from ferrule.from_torch.tensors import depends_on_data, element_type, is_empty
from ferrule.net import DType, Value
from ferrule.net.extent import bounds, is_static, product
from ferrule.net.shapes import require


@rule("sym_size", "sym_numel")
def _size(step: Step) -> Scalar:
    size = size_of_selection(step.operands[0], is_whole=step.name == "sym_numel")
    if (assumed := assumed_bounds(step.traced)[1]) < size.most:
        step.fail_if(step.net.compare("gt", size.value, assumed))
    return size


def size_of_selection(x: Selection, *, is_whole: bool) -> Scalar:
    """The number of all its elements, or else of those along its axis."""
    others = product(replaced(x.everything.shape, x.axis)) if is_whole else 1
    most = bounds(x.mask.size * others)[1]
    return Scalar(x.mask.count, most, x.mask) if others == 1 else Scalar(x.mask.count * others, most)


@rule("empty", "empty_permuted", "empty_strided", "full")
def _filled(step: Step) -> Selection:
    axis = selected_axis(step.traced)
    mask = Mask.of_size(step.arguments["size"][axis])
    return Selection(step.net.broadcast(filling(step), shape_with(step.traced, mask.size)), axis, mask)


@rule("arange")
def _arange(step: Step) -> Selection:
    start, end, stride = (step.arguments[name] for name in ("start", "end", "step"))
    require(start == 0 and stride == 1, DEPENDS_ON_DATA)
    mask = Mask.of_size(end).packed()
    return Selection(counting(step, mask.size), 0, mask)


@rule("expand")
def _expand(step: Step) -> Selection:
    x, axis = step.operands[0], selected_axis(step.traced)
    mask = x.mask if isinstance(x, Selection) else Mask.of_size(step.arguments["size"][axis])
    source = x.everything if isinstance(x, Selection) else step.plain(x)
    return Selection(step.net.broadcast(source, shape_with(step.traced, mask.size)), axis, mask)


@rule("view", "_unsafe_view")
def _view(step: Step) -> Selection:
    """The selected axis may take in its neighbours, or give up a factor to the axes after it."""
    net, x, axis = step.net, step.operands[0], selected_axis(step.traced)
    require(isinstance(x, Selection), DEPENDS_ON_DATA)
    old, new = x.everything.shape, shape_with(step.traced, 1)
    before, after = product(new[:axis]), product(new[axis + 1 :])
    outer, inner = product(old[: x.axis]), product(old[x.axis + 1 :])
    if (before, after) == (outer, inner):
        return Selection(net.reshape(x.everything, replaced(new, axis, x.mask.size)), axis, x.mask)
    require(is_static((*old, *new)), DEPENDS_ON_DATA)
    origin = ("view", x.mask.origin, outer // before, inner, after)
    if outer % before == 0 and inner % after == 0:
        flags = net.broadcast(along(x.mask.flags, 1, 3), [outer // before, x.mask.size, inner // after])
        mask = Mask(net.reshape(flags, [-1]), origin)
    else:
        require(before == outer and x.mask.size * inner % after == 0, DEPENDS_ON_DATA)
        x = x.packed()
        mask = Mask.first(x.mask.count * inner / after, x.mask.size * inner // after, origin)
    return Selection(net.reshape(x.everything, replaced(new, axis, mask.size)), axis, mask)


@rule("cat")
def _cat(step: Step) -> Selection | None:
    net, axis = step.net, selected_axis(step.traced)
    if axis != step.arguments["dim"] % step.traced.ndim:
        return None

    def as_selection(part: Any) -> Selection:
        if isinstance(part, Selection):
            return part
        size = (whole := step.plain(part)).shape[axis]
        return Selection(whole, axis, Mask(net.broadcast(net.constant(True), [size]), size))

    parts = [as_selection(part) for part in step.operands[0] if not is_empty(part)]
    dtype = element_type(step.traced.dtype)
    mask = Mask(net.concat([x.mask.flags for x in parts], 0), ("cat", *(x.mask.origin for x in parts)))
    return Selection(net.concat([net.cast(x.everything, dtype) for x in parts], axis), axis, mask)


@rule("select")
def _select(step: Step) -> Value | None:
    x, axis, index = step.operands
    if axis % x.rank != x.axis:
        return None
    position = positions_in(step, x, value_of(step.net, index))
    return step.net.gather(x.packed().everything, position, x.axis)


@rule("slice")
def _slice(step: Step) -> Selection | Value | None:
    net, (x, axis, start, end, stride) = step.net, step.operands
    axis %= step.traced.ndim
    if isinstance(x, Selection) and axis != x.axis:
        require(not any(isinstance(each, Scalar) for each in (start, end)), DEPENDS_ON_DATA)
        return None
    require(isinstance(stride, int), DEPENDS_ON_DATA)
    source = x.packed().everything if isinstance(x, Selection) else step.plain(x)
    whole = bounds(source.shape[axis])[1]
    start, end = (min(max(each, -whole), whole) if isinstance(each, int) else each for each in (start, end))
    length = x.mask.count if isinstance(x, Selection) else net.size(source.shape[axis])
    first, last = (
        default if bound is None else net.min(net.max(wrapped(value_of(net, bound), length), 0), length)
        for bound, default in ((start, net.size(0)), (end, length))
    )
    traced, most = step.traced.shape[axis], end if isinstance(end, int) and end >= 0 else whole
    size = max(math.ceil(most / stride), 1) if depends_on_data(traced) else size_of(traced)
    positions = first + net.iota([size], 0, DType.i64) * stride
    y = net.gather(source, positions, axis)
    if not depends_on_data(traced):  # The tracer has taken that from a condition.
        count = (net.max(last - first, 0) + (stride - 1)) / stride
        step.fail_if(net.compare("ne", count, net.size(size)))
        return y
    origin = ("slice", x.mask.origin if isinstance(x, Selection) else whole, *step.node.args[2:])
    return Selection(y, axis, Mask(net.compare("lt", positions, last), origin, is_leading=True))
