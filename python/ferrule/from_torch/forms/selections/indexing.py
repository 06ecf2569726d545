"""Reads and writes through a mask, and through indices where either they or the table are a selection."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from ferrule.composites.indexing import wrapped
from ferrule.composites.selecting import along, coordinates, running_count
from ferrule.from_torch.forms.selections.each_alone import keep_selecting
from ferrule.from_torch.forms.selections.selection import (
    DEPENDS_ON_DATA,
    Mask,
    Selection,
    aligned,
    does_not_broadcast,
    on_everything,
    positions_in,
    rule,
    with_one_mask,
)
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.tensors import shape_of
from ferrule.net import DType, Value
from ferrule.net.extent import bounds, product
from ferrule.net.shapes import require


def masks_by_data(node: Any) -> bool:
    """Filling through a mask needs no selection."""
    name = getattr(node.target, "_opname", None)
    if name not in ("index", "index_put") or _only_mask(node) is None:
        return name in ("nonzero", "masked_select")
    return name == "index" or not _fills(node)


def _fills(write: Any) -> bool:
    return statically_known_true(write.args[2].meta["val"].numel() == 1) and not any(write.args[3:])


def _only_mask(node: Any) -> tuple[int, fx.Node] | None:
    """The axis where it starts, and the mask, if that is the only index."""
    given = [(axis, index) for axis, index in enumerate(node.args[1]) if index is not None]
    return given[0] if len(given) == 1 and given[0][1].meta["val"].dtype is torch.bool else None


@rule("nonzero")
def _nonzero(step: Step) -> Selection:
    x, net = step.operands[0], step.net
    x = x.packed().filled(0) if isinstance(x, Selection) else step.plain(x)
    flags = net.reshape(net.cast(x, DType.i1), [-1])
    is_plain = not isinstance(step.operands[0], Selection)
    return Selection(coordinates(x), 0, Mask(flags, step.node.args[0] if is_plain else step.node))


@rule("masked_select")
def _masked_select(step: Step) -> Selection:
    def flattened(x: Tensor, mask: Tensor) -> list[Tensor]:
        return [each.flatten() for each in torch.broadcast_tensors(x, mask)]

    everything, flags = step.inline(flattened, *map(step.plain, step.operands))
    # A mask that is broadcast selects other places than it does alone.
    origin: Any = step.node.args[-1]
    is_whole = product(shape_of(origin.meta["val"])) == flags.size
    return Selection(everything, 0, Mask(flags, origin if is_whole else step.node))


def _masked(step: Step, axis: int, origin: Any) -> Selection:
    x, mask = step.operands[0], step.operands[1][axis]
    if isinstance(x, Selection) and isinstance(mask, Selection):
        table, flags = aligned(step, [x, mask])
        require(table.axis == axis + flags.axis, DEPENDS_ON_DATA)
        x, mask, origin = table.everything, flags.filled(False), (table.mask.origin, origin)
    x, mask = step.plain(x), step.plain(mask)
    everything = step.net.reshape(x, (*x.shape[:axis], mask.size, *x.shape[axis + mask.rank :]))
    return Selection(everything, axis, Mask(step.net.reshape(mask, [-1]), origin))


def _at_positions(step: Step) -> tuple[Step, Selection | None]:
    """If a selection is indexed along its own axis: the step on its packed elements, and those."""
    x, name = step.operands[0], "indices" if "indices" in step.arguments else "index"
    if not isinstance(x, Selection):
        return step, None
    listed = step.arguments[name]
    indices = (
        dict(enumerate(listed)) if isinstance(listed, list) else {step.arguments["dim"] % x.rank: listed}
    )
    if (index := indices.get(x.axis)) is None:
        return step, None
    x = x.packed()
    if isinstance(index, Selection):
        indices[x.axis] = replace(index, everything=wrapped(index.everything, x.mask.count))
    else:
        indices[x.axis] = positions_in(step, x, step.plain(index))
    changed = list(indices.values()) if isinstance(listed, list) else indices[x.axis]
    return step.given(**{"self": x.everything, name: changed}), x


def _has_selections(step: Step) -> bool:
    return any(isinstance(each, Selection) for each in pytree.tree_leaves(step.operands))


@rule("index", "index_select")
def _read(step: Step) -> Any:
    if step.name == "index" and (found := _only_mask(step.node)):
        return _masked(step, *found)
    _require_no_masks(step)
    step, _ = _at_positions(step)
    return keep_selecting(step) if _has_selections(step) else on_everything(step)


def _require_no_masks(step: Step) -> None:
    indices = pytree.tree_leaves(step.node.args[1])
    masks = [each for each in indices if isinstance(each, fx.Node) and each.meta["val"].dtype is torch.bool]
    require(not masks, DEPENDS_ON_DATA)


@rule("index_put", "index_add")
def _write(step: Step) -> Any:
    if step.name == "index_put" and (found := _only_mask(step.node)):
        return _fill(step, found[0]) if isinstance(step.operands[0], Selection) else _assign(step, *found)
    _require_no_masks(step)
    step, table = _at_positions(step)
    x, name = step.plain(step.operands[0]), "indices" if step.name == "index_put" else "index"
    step, _ = with_one_mask(step)
    given = [index for index in pytree.tree_leaves(step.arguments[name]) if index is not None]
    require(all(isinstance(index, Selection) and index.rank == 1 for index in given), DEPENDS_ON_DATA)
    source = step.operands[2 if step.name == "index_put" else 3]
    require(isinstance(source, Selection) or step.plain(source).size == 1, DEPENDS_ON_DATA)
    # An index out of range drops the writes that are not selected.
    beyond = max(bounds(size)[1] for size in x.shape)
    indices = pytree.tree_map_only(Selection, lambda index: index.filled(beyond), step.arguments[name])
    written = on_everything(step.given(**{name: indices}))
    return table.like(written) if table else written


def _fill(step: Step, axis: int) -> Any:
    """As in `y[y < 0] = 0`, where `y` is a selection."""
    require(_fills(step.node), DEPENDS_ON_DATA)
    step, (x, *masks) = with_one_mask(step)
    is_along = axis <= x.axis < axis + step.node.args[1][axis].meta["val"].ndim  # type: ignore[index, union-attr]
    require([axis + each.axis for each in masks] == [x.axis] * is_along, DEPENDS_ON_DATA)
    return x.like(on_everything(step))


def _assign(step: Step, axis: int, origin: fx.Node) -> Value:
    net, target, (source, accumulate) = step.net, _masked(step, axis, origin), step.operands[2:]
    # Where the source's rows lie, counted from the end.
    own, flags = axis - target.rank, target.mask.flags
    ranks = running_count(flags) - 1
    if not isinstance(source, Selection):
        values = step.plain(source)
        if values.rank >= -own and values.shape[own] != 1:
            step.fail_if(does_not_broadcast(net.size(values.shape[own]), target.mask.count))
            values = net.gather(values, ranks, own)
    else:
        require(source.axis - source.rank == own, DEPENDS_ON_DATA)
        values = source.everything
        if not source.mask.equals(target.mask):
            step.fail_if(does_not_broadcast(source.mask.count, target.mask.count))
            is_single = net.compare("eq", source.mask.count, 1)
            values = net.gather(source.packed().everything, net.select(is_single, 0, ranks), own)

    def assign(x: Tensor, mask: Tensor, values: Tensor) -> Tensor:
        return torch.where(mask, x + values if accumulate else values, x).to(x.dtype)

    written = step.inline(assign, target.everything, along(flags, axis, target.rank), values)
    return net.reshape(written, step.shape)
