"""Ops that find the largest or the smallest elements."""

from ferrule.composites.axes import replaced
from ferrule.composites.ranking import top_k
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.reductions import without
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import DType, Value, shapes


def _input_and_axis(n: Node) -> tuple[Value, int]:
    x = n.value(0)
    return x, shapes.axis(n.attribute("axis"), x.rank)


def _arg(n: Node) -> Value:
    x, axis = _input_and_axis(n)
    place = n.b.argmax(x, axis, smallest=n.op == "ArgMin", last=n.flag("select_last_index"))
    return place if n.flag("keepdims") else without(n.b, place, [axis])


def _hardmax(n: Node) -> Value:
    x, axis = _input_and_axis(n)
    places = n.b.iota(replaced([1] * x.rank, axis, x.shape[axis]), axis, DType.i64)
    return n.b.cast(n.b.compare("eq", n.b.argmax(x, axis), places), x.dtype)


def _top_k(n: Node) -> list[Tensor]:
    n.ignore("sorted")  # Without it, any order will do.
    (x, axis), (count,) = _input_and_axis(n), n.sizes(1)
    return list(top_k(x, count, axis, largest=n.flag("largest")))


TRANSLATORS: dict[str, Translator] = {"ArgMax": _arg, "ArgMin": _arg, "Hardmax": _hardmax, "TopK": _top_k}
