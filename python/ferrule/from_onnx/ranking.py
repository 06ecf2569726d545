"""Ops that find the largest or the smallest elements."""

import numpy as np

from ferrule.from_onnx.indexing import along, gather_elements
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.reductions import combined, without
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import Builder, DType, Value, shapes
from ferrule.net.shapes import require

_EXACT_IN_F32 = 2**24
_LONGEST_RANKED = 2**14


def _place_of(b: Builder, kind: str, x: Value, axis: int, last: bool) -> tuple[Value, Value]:
    """The index of the extreme element along `axis`, and every element's index, both in f32."""
    size = x.shape[axis]
    require(size <= _EXACT_IN_F32, f"an axis of more than {_EXACT_IN_F32} elements is not supported")
    found = b.compare("eq", x, combined(b, kind, x, [axis])) | b.compare("ne", x, x)
    places = along(b, np.arange(size), axis, x.rank, DType.f32)
    candidates = b.select(found, places, -1 if last else size)
    return b.reduce("max" if last else "min", candidates, [axis], keep_dims=True), places


def _arg(n: Node) -> Value:
    x = n.value(0)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    place, _ = _place_of(n.b, n.op.removeprefix("Arg").lower(), x, axis, n.flag("select_last_index"))
    return n.b.cast(place if n.flag("keepdims") else without(n.b, place, [axis]), DType.i64)


def _hardmax(n: Node) -> Value:
    x = n.value(0)
    place, places = _place_of(n.b, "max", x, shapes.axis(n.attribute("axis"), x.rank), last=False)
    return n.b.cast(n.b.compare("eq", place, places), x.dtype)


def _above(b: Builder, x: Value, y: Value) -> Value:
    """NaN is above every number."""
    return b.compare("gt", x, y) | (b.compare("ne", x, x) & b.compare("eq", y, y))


def _top_k(n: Node) -> list[Tensor]:
    """An element's rank is the number of those ahead of it, so the work grows with the square of the axis."""
    n.ignore("sorted")  # Without it, any order will do.
    b, x, (count,) = n.b, n.value(0), n.ints(1)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    require(count <= size, f"cannot take {count} of {size} elements")
    require(size <= _LONGEST_RANKED, f"an axis of more than {_LONGEST_RANKED} elements is not supported")

    def places(length: int, at: int) -> Value:
        return along(b, np.arange(length), at, x.rank + 1, DType.f32)

    own, other = b.reshape(x, (*before, size, 1, *after)), b.reshape(x, (*before, 1, size, *after))
    wins, loses = _above(b, other, own), _above(b, own, other)
    if not n.flag("largest"):
        wins, loses = loses, wins
    # Ties go by index. Comparing the indices alone would give a square of constants, which would be stored.
    ahead = wins | b.compare("lt", b.select(loses, size, places(size, axis + 1)), places(size, axis))
    ranks = b.reshape(b.reduce("sum", b.cast(ahead, DType.f32), [axis + 1]), other.shape)
    chosen = b.select(b.compare("eq", ranks, places(count, axis)), places(size, axis + 1), 0)
    indices = b.cast(b.reduce("sum", chosen, [axis + 1]), DType.i64)
    return [gather_elements(b, x, indices, axis), indices]


TRANSLATORS: dict[str, Translator] = {"ArgMax": _arg, "ArgMin": _arg, "Hardmax": _hardmax, "TopK": _top_k}
