"""The elements that a mask selects, as in `y[mask] = f(x[mask])`, or in an expert's `where(mask)`.

Their number depends on the data, so all the elements are kept, with the mask beside them. Ops that treat each
alone work on all of them, and a write or a sum then takes only the selected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.ops.table import Unavailable
from ferrule.from_torch.symbolic.symbols import size_of
from ferrule.from_torch.tensors import depends_on_data, shape_of
from ferrule.net import Value
from ferrule.net.extent import bounds, product
from ferrule.net.shapes import require

DEPENDS_ON_DATA = "its shape depends on the data; choose with torch.where, or write the selection back"
_ELEMENTWISE = ("_to_copy", "alias", "clone", "copy", "detach", "fill", "full_like")
# These treat the selected elements alone, if the axis that they are given is another.
_ALONG_AN_AXIS = "_log_softmax _softmax amax amin cat mean select slice split_with_sizes squeeze sum"
_ON_THE_LAST_AXIS = ("linear", "matmul", "mm")


@dataclass(frozen=True)
class Selection:
    everything: Value
    axis: int
    # Of rank 1, along that axis.
    mask: Value
    origin: fx.Node


def claims(node: fx.Node, operands: Sequence[Any]) -> bool:
    name = getattr(node.target, "_opname", None)
    if name in ("nonzero", "masked_select") or any(isinstance(x, Selection) for x in operands):
        return True
    if name not in ("index", "index_put") or _only_mask(node) is None:
        return False
    # Filling needs no selection.
    return (
        name == "index" or not statically_known_true(_traced(node.args[2]).numel() == 1) or any(node.args[3:])
    )


def translate(step: Step) -> Any:
    if step.name == "sym_size":
        return Unavailable(DEPENDS_ON_DATA)
    if step.name in ("index", "index_put") and (found := _only_mask(step.node)):
        return (_select if step.name == "index" else _assign)(step, *found)
    if step.name in ("nonzero", "masked_select"):
        function = _coordinates if step.name == "nonzero" else _flattened
        everything, mask = step.inline(function, *map(step.plain, step.operands))
        origin = _node(step.node.args[-1])
        # A mask that is broadcast selects other places than it does alone.
        return Selection(
            everything, 0, mask, origin if product(shape_of(_traced(origin))) == mask.size else step.node
        )
    first, *others = [x for x in pytree.tree_leaves(step.operands) if isinstance(x, Selection)]
    require(
        all(_is_same(first.origin, x.origin) for x in others), "its operands are selected by different masks"
    )
    if step.name in ("index_put", "index_add"):
        return _write_at(step, first)
    if step.name in ("sum", "mean") and first.axis in _axes(step, first):
        return _total(step, first)
    return _keep_selecting(step, first)


def _node(argument: Any) -> fx.Node:
    require(isinstance(argument, fx.Node), "a mask must be a tensor")
    node: fx.Node = argument
    return node


def _traced(argument: Any) -> Any:
    return _node(argument).meta["val"]


def _only_mask(node: Any) -> tuple[int, fx.Node] | None:
    """The axis where it starts, and the mask, if that is the only index."""
    given = [(axis, index) for axis, index in enumerate(node.args[1]) if index is not None]
    return given[0] if len(given) == 1 and _traced(given[0][1]).dtype is torch.bool else None


def _is_same(a: Any, b: Any) -> bool:
    """Whether two nodes compute the same thing in the same way."""
    if not (isinstance(a, fx.Node) and isinstance(b, fx.Node)) or a is b:
        return type(a) is type(b) and bool(a == b)
    (own, structure), (other, other_structure) = (pytree.tree_flatten((x.args, x.kwargs)) for x in (a, b))
    is_alike = getattr(a.target, "namespace", None) == "aten" and (a.target, structure) == (
        b.target,
        other_structure,
    )
    return is_alike and all(map(_is_same, own, other))


def _coordinates(x: Tensor) -> tuple[Tensor, Tensor]:
    counters = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")
    return torch.stack(counters, -1).flatten(0, -2), (x != 0).flatten()


def _flattened(x: Tensor, mask: Tensor) -> list[Tensor]:
    return [each.flatten() for each in torch.broadcast_tensors(x, mask)]


def _select(step: Step, axis: int, origin: fx.Node) -> Selection:
    x, mask = step.plain(step.operands[0]), step.plain(step.operands[1][axis])
    everything = step.net.reshape(x, (*x.shape[:axis], mask.size, *x.shape[axis + mask.rank :]))
    return Selection(everything, axis, step.net.reshape(mask, [-1]), origin)


def _along(mask: Tensor, axis: int, rank: int) -> Tensor:
    return mask.view(-1, *[1] * (rank - axis - 1))


def _assign(step: Step, axis: int, origin: fx.Node) -> Value:
    target, source, accumulate = _select(step, axis, origin), *step.operands[2:]
    # Where the source's rows lie, counted from the end.
    own = axis - target.everything.rank
    if is_selection := isinstance(source, Selection):
        fits = _is_same(origin, source.origin) and source.axis - source.everything.rank == own
        require(fits, "the values are selected by another mask")

    def assign(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
        if not is_selection and values.ndim >= -own and values.shape[own] > 1:
            values = values.index_select(own, mask.cumsum(0) - 1)
        return torch.where(_along(mask, axis, x.ndim), x + values if accumulate else values, x).to(x.dtype)

    values = source.everything if is_selection else step.plain(source)
    return step.net.reshape(step.inline(assign, target.everything, target.mask, values), step.shape)


def _write_at(step: Step, selection: Selection) -> Any:
    """An index out of range drops the writes that are not selected."""
    x, name = step.plain(step.operands[0]), "indices" if step.name == "index_put" else "index"
    indices = pytree.tree_leaves(step.arguments[name])
    given = [index for index in indices if index is not None]
    require(all(isinstance(i, Selection) and i.everything.rank == 1 for i in given), DEPENDS_ON_DATA)
    source = step.operands[2 if step.name == "index_put" else 3]
    require(isinstance(source, Selection) or step.plain(source).size == 1, DEPENDS_ON_DATA)

    def unpacked(each: Selection) -> Value:
        is_index = any(each is index for index in given)
        return (
            step.net.select(selection.mask, each.everything, max(bounds(size)[1] for size in x.shape))
            if is_index
            else each.everything
        )

    return step.apply(unpacked, Selection)


def _axes(step: Step, x: Selection) -> list[int]:
    dims, rank = step.arguments.get("dim"), x.everything.rank
    return [dim % rank for dim in ([dims] if isinstance(dims, int) else dims or range(rank))]


def _total(step: Step, selection: Selection) -> Value:
    axes, dtype = _axes(step, selection), step.traced.dtype

    def total(x: Tensor, mask: Tensor) -> Tensor:
        x = x.to(dtype).to(torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype)
        result = torch.where(_along(mask, selection.axis, x.ndim), x, 0).sum(axes)
        if step.name == "mean":
            result = result / (
                mask.sum() * math.prod(x.shape[axis] for axis in axes if axis != selection.axis)
            )
        return result.to(dtype)

    return step.net.reshape(step.inline(total, selection.everything, selection.mask), step.shape)


def _selected_axis(traced: Any) -> int:
    axes = [axis for axis, size in enumerate(getattr(traced, "shape", ())) if depends_on_data(size)]
    require(len(axes) == 1, DEPENDS_ON_DATA)
    return axes[0]


def _keep_selecting(step: Step, x: Selection) -> Any:
    axis = _selected_axis(step.traced)
    shape = [x.mask.size if each == axis else size_of(size) for each, size in enumerate(step.traced.shape)]
    if step.name in ("view", "_unsafe_view"):
        keeps_rows = math.prod(shape[:axis]) == math.prod(x.everything.shape[: x.axis])
        require(keeps_rows and math.prod(shape) == x.everything.size, DEPENDS_ON_DATA)
        return replace(x, everything=step.net.reshape(x.everything, shape), axis=axis)
    require(_treats_each_alone(step, x, axis - len(shape)), DEPENDS_ON_DATA)
    results = step.apply(lambda each: each.everything, Selection)
    return pytree.tree_map_only(Value, lambda y: replace(x, everything=y, axis=axis), results)


def _treats_each_alone(step: Step, x: Selection, axis: int) -> bool:
    """`axis` is the result's selected one, counted from the end."""
    leaves = pytree.tree_leaves(step.operands)
    selections = [each for each in leaves if isinstance(each, Selection)]
    plain = [each for each in leaves if isinstance(each, Value | Tensor)]
    if torch.Tag.pointwise in step.op.tags or step.name in _ELEMENTWISE:
        are_aligned = all(each.axis - each.everything.rank == axis for each in selections)
        return are_aligned and all(len(each.shape) < -axis or each.shape[axis] == 1 for each in plain)
    if step.name in ("index", "index_select", "embedding"):
        are_aligned = len({each.axis - each.everything.rank for each in selections}) == 1
        return are_aligned and len(plain) == 1 and plain[0] is step.operands[0]
    if step.name in _ALONG_AN_AXIS.split():
        return not plain and x.axis not in _axes(step, x)
    if len(selections) > 1 or not isinstance(step.operands[0], Selection):
        return False
    if step.name in ("layer_norm", "rms_norm"):
        return x.axis < x.everything.rank - len(step.arguments["normalized_shape"])
    if step.name in _ON_THE_LAST_AXIS:
        return x.axis < x.everything.rank - 1 and all(len(each.shape) <= 2 for each in plain)
    return step.name in ("permute", "unsqueeze")
