"""Ops whose result has a size that depends on the data."""

from collections.abc import Callable

from ferrule.composites.axes import narrow
from ferrule.composites.selecting import compacted, coordinates, count_true
from ferrule.composites.suppression import suppress
from ferrule.from_onnx.node import Node
from ferrule.from_onnx.tensors import Bounded
from ferrule.net import DType, Size, Value, shapes
from ferrule.net.extent import minimum
from ferrule.net.shapes import require


def selected(x: Value, mask: Value, axis: int, size: Size | None = None) -> Bounded:
    return Bounded(compacted(x, mask, axis, size), axis, count_true(mask))


def _non_zero(n: Node, filled: Value | None) -> Bounded:
    x = n.value(0)
    require(x.rank > 0, "a scalar gives an empty tensor, which is not supported")
    mask = n.b.cast(x, DType.i1) & filled if filled else n.b.cast(x, DType.i1)
    return selected(n.b.transpose(coordinates(x), [1, 0]), n.b.reshape(mask, [-1]), 1)


def _compress(n: Node, filled: Value | None) -> Bounded:
    require(filled is None, "the size of its input depends on the data")
    x, mask, axis = n.value(0), n.value(1), n.attribute("axis")
    x, axis = (n.b.reshape(x, [-1]), 0) if axis is None else (x, shapes.axis(axis, x.rank))
    size = minimum(x.shape[axis], mask.size)
    return selected(narrow(x, axis, 0, size), narrow(mask, 0, 0, size), axis)


def _non_max_suppression(n: Node, filled: Value | None) -> Bounded:
    """Gives (image, class, box) for each box that is kept, in that order and then by score."""
    net, scores = n.b, n.value(1)
    first, second = (net.cast(narrow(n.value(0), 2, start, 2), DType.f32) for start in (0, 2))
    if n.flag("center_point_box"):
        first, second = first - second / 2, first + second / 2
    corners = net.concat([net.min(first, second), net.max(first, second)], 2)
    limit, overlap, least = (net.reshape(n.value(index), []) if n.has(index) else None for index in (2, 3, 4))
    valid = net.reshape(filled, [-1]) if filled else net.constant(True)
    order, kept = suppress(
        net.reshape(corners, [corners.shape[0], 1, *corners.shape[1:]]),
        scores,
        overlap or 0.0,
        valid=valid & net.compare("gt", scores, least) if least else valid,
        limit=limit or 0,
    )
    images, classes, boxes = scores.shape
    most = boxes if (known := n.known(2)) is None else minimum(boxes, max(int(known.item()), 1))
    rows = net.concat([narrow(coordinates(scores), 1, 0, 2), net.reshape(order, [-1, 1])], 1)
    return selected(rows, net.reshape(kept, [-1]), 0, images * classes * most)


# If its first input is `Bounded`, each is given which slices of that are filled.
SELECTORS: dict[str, Callable[[Node, Value | None], Bounded]] = {
    "Compress": _compress,
    "NonMaxSuppression": _non_max_suppression,
    "NonZero": _non_zero,
}
