"""Greedy non-maximum suppression: in the order of their scores, boxes drop the later ones that they overlap.

Boxes are settled a block at a time, and a block's survivors then drop all the later boxes at once. So memory
is linear in the number of boxes, and the work ends with the last valid one, or once enough are kept.
"""

from dataclasses import dataclass

from ferrule.composites.axes import narrow
from ferrule.composites.indexing import on_every_axis, read
from ferrule.composites.selecting import any_true, running_count
from ferrule.net import DType, Value
from ferrule.net.dtype import LARGEST_I32
from ferrule.net.extent import bounds
from ferrule.net.value import Operand

# The overlaps within a block take 1 MiB, which an iteration reads in about the time of a launch.
_BLOCK = 1024


@dataclass(frozen=True)
class _Boxes:
    """Each field has the boxes along its last axis, in the order of their scores."""

    ranks: Value
    corners: list[Value]
    groups: Value | None

    def at(self, ranks: Value) -> "_Boxes":
        net = ranks.builder
        corners = [net.gather(each, ranks, -1) for each in self.corners]
        return _Boxes(ranks, corners, self.groups and net.gather(self.groups, ranks, -1))


def suppress(
    boxes: Value,
    scores: Value,
    threshold: Operand,
    *,
    valid: Value | None = None,
    groups: Value | None = None,
    limit: Value | int | None = None,
) -> tuple[Value, Value]:
    """The i64 indices that sort the scores from the highest, and in that order, whether each box is kept.

    `scores`, `valid` and `groups` are [..., N], and each line is a problem of its own. `boxes` broadcast to
    [..., N, 4], with the low corner first. A box drops those of its group whose IoU with it is above the
    threshold. At most `limit` are kept in a line.
    """
    net, shape = scores.builder, scores.shape
    valid = net.broadcast(valid or net.constant(True), shape)
    keys = net.select(valid, net.ordinal(net.cast(scores, DType.f32)), -LARGEST_I32 - 1)
    order = net.argsort(keys, -1, descending=True)

    def in_order(x: Value) -> Value:
        return read(net.broadcast(x, shape), on_every_axis(scores, order, scores.rank - 1))

    # Areas overflow f16.
    corners = (net.cast(narrow(boxes, -1, each, 1), DType.f32) for each in range(4))
    ranked = _Boxes(
        net.iota(shape[-1:], 0),
        [in_order(net.reshape(each, boxes.shape[:-1])) for each in corners],
        groups and in_order(groups),
    )
    if bounds(shape[-1])[1] <= _BLOCK:
        kept = _settled(in_order(valid), _drops(ranked, ranked, threshold))
    else:
        kept = _settled_in_blocks(in_order(valid), ranked, threshold, limit)
    if limit is not None:
        kept &= net.compare("le", net.cast(running_count(kept), DType.i64), limit)
    return order, kept


def _rows(x: Value) -> Value:
    return x.builder.reshape(x, [*x.shape, 1])


def _columns(x: Value) -> Value:
    return x.builder.reshape(x, [*x.shape[:-1], 1, x.shape[-1]])


def _area(left: Value, top: Value, right: Value, bottom: Value) -> Value:
    return (right - left) * (bottom - top)


def _drops(victims: _Boxes, boxes: _Boxes, threshold: Operand) -> Value:
    """At [..., i, j], whether victim i is dropped if box j is kept."""
    net = boxes.ranks.builder
    a, b = [*map(_rows, victims.corners)], [*map(_columns, boxes.corners)]
    width, height = (net.max(net.min(a[i + 2], b[i + 2]) - net.max(a[i], b[i]), 0) for i in range(2))
    shared = width * height
    drops = net.compare("gt", shared / (_area(*a) + _area(*b) - shared), threshold)
    if victims.groups and boxes.groups:
        drops &= net.compare("eq", _rows(victims.groups), _columns(boxes.groups))
    return drops & net.compare("gt", _rows(victims.ranks), _columns(boxes.ranks))


def _survivors(alive: Value, drops: Value, kept: Value) -> Value:
    return alive & ~any_true(drops & _columns(kept), [-1])


def _settled(alive: Value, drops: Value) -> Value:
    """A box's fate follows from those before it, so the only fixed point is the sequential result.

    It takes as many iterations as the longest chain of boxes that each drop the next.
    """

    def iteration(_: Value, kept: Value) -> list[Value]:
        survivors = _survivors(alive, drops, kept)
        return [any_true(survivors ^ kept), survivors]

    return alive.builder.while_loop(any_true(alive), iteration, alive)[0]


def _settled_in_blocks(alive: Value, boxes: _Boxes, threshold: Operand, limit: Value | int | None) -> Value:
    """Beyond the `limit`, boxes may be left unsettled."""
    net = alive.builder

    def iteration(number: Value, alive: Value) -> list[Value]:
        start = net.cast(number, DType.i32) * _BLOCK
        block = boxes.at(start + net.iota([_BLOCK], 0))
        kept = _settled(net.gather(alive, block.ranks, -1), _drops(block, block, threshold))
        alive = _survivors(alive, _drops(boxes, block, threshold), kept)
        is_settled = net.compare("lt", boxes.ranks, start + _BLOCK)
        waiting = alive & ~is_settled
        if limit is not None:
            found = net.reduce("sum", net.cast(alive & is_settled, DType.i32), [-1], keep_dims=True)
            waiting &= net.compare("lt", net.cast(found, DType.i64), limit)
        return [any_true(waiting), alive]

    return net.while_loop(any_true(alive), iteration, alive)[0]
