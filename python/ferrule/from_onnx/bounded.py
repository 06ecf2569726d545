"""Ops on tensors whose size depends on the data. Each runs on the spare slices too, and they stay apart."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ferrule.composites.axes import narrow
from ferrule.composites.indexing import wrapped
from ferrule.composites.selecting import leading
from ferrule.from_onnx import elementwise
from ferrule.from_onnx.node import Node
from ferrule.from_onnx.selecting import SELECTORS, selected
from ferrule.from_onnx.tensors import Bounded, Tensor
from ferrule.net import Value
from ferrule.net.shapes import require

_DEPENDS_ON_DATA = "it cannot take a tensor whose size depends on the data in this way"
# The bounded inputs, by their places.
_Inputs = Mapping[int, Bounded]
# Translates the node as usual, with these tensors in place of some of its inputs.
_Usual = Callable[[Mapping[int, Value]], Sequence[Value]]


def translate_bounded(n: Node, inputs: _Inputs, usual: _Usual) -> Sequence[Tensor | Bounded]:
    """The node has the values of the bounded inputs."""
    x = next(iter(inputs.values()))
    if n.op in SELECTORS:
        axes = {place: each.axis for place, each in inputs.items()}
        require(axes == {0: 1, 1: 2} or n.op != "NonMaxSuppression", _DEPENDS_ON_DATA)
        return [SELECTORS[n.op](n, x.is_filled())]
    if n.op == "Concat" and n.attribute("axis") % x.value.rank == x.axis:
        lines = [
            leading(inputs[place].count, y.shape[x.axis]) if place in inputs else _all(y, x.axis)
            for place, y in enumerate(n.values())
        ]
        return [selected(usual({})[0], n.b.concat(lines, 0), x.axis)]
    if n.op == "Gather" and 0 in inputs and n.attribute("axis") % x.value.rank == x.axis:
        (y,) = usual({1: wrapped(n.value(1), x.count)})
        return [Bounded(y, x.axis + inputs[1].axis, inputs[1].count) if 1 in inputs else y]
    if n.op == "Slice" and inputs.keys() == {0} and x.axis in _sliced_axes(n, x):
        return [_first_slices(n, x)]
    require(n.op in _AXES or n.op in _ELEMENTWISE, _DEPENDS_ON_DATA)
    results = usual({})
    axis = _AXES.get(n.op, _of_elementwise)(n, inputs, results[0])
    require(axis is not None and results[0].shape[axis] == x.value.shape[x.axis], _DEPENDS_ON_DATA)
    return [Bounded(y, axis or 0, x.count) for y in results]


def _all(x: Value, axis: int) -> Value:
    return x.builder.broadcast(x.builder.constant(True), [x.shape[axis]])


def _sliced_axes(n: Node, x: Bounded) -> list[int]:
    return [axis % x.value.rank for axis in n.ints(3, range(len(n.ints(1))))]


def _first_slices(n: Node, x: Bounded) -> Bounded:
    end = n.ints(2)[0]
    require(n.ints(1) == [0] and n.ints(4, [1]) == [1] and end > 0, _DEPENDS_ON_DATA)
    end = min(end, int(x.value.shape[x.axis]))
    return replace(x, value=narrow(x.value, x.axis, 0, end), count=n.b.min(x.count, end))


def _of_elementwise(n: Node, inputs: _Inputs, y: Value) -> int | None:
    """Operands with another count would fail, or be broadcast, so it must be the same value."""
    (axis, _), *others = {(x.axis - x.value.rank, x.count) for x in inputs.values()}
    plain = [n.tensor(place).shape for place in range(n.input_count) if n.has(place) and place not in inputs]
    fits = all(len(shape) < -axis or shape[axis] == 1 for shape in plain)
    return y.rank + axis if fits and not others else None


def _of_concat(n: Node, inputs: _Inputs, _y: Value) -> int | None:
    return inputs[0].axis if len(inputs) == n.input_count else None


def _of_gather(n: Node, inputs: _Inputs, y: Value) -> int | None:
    axis = n.attribute("axis") % len(n.tensor(0).shape)
    if 0 not in inputs:
        return int(axis + inputs[1].axis)
    x = inputs[0]
    return None if 1 in inputs else x.axis + (y.rank - x.value.rank) * int(axis < x.axis)


def _of_gather_nd(n: Node, inputs: _Inputs, _y: Value) -> int | None:
    fits = 0 not in inputs and not n.attribute("batch_dims") and inputs[1].axis < inputs[1].value.rank - 1
    return inputs[1].axis if fits else None


def _of_first(rule: Callable[[Node, Bounded, Value], int | None]) -> Callable[..., int | None]:
    return lambda n, inputs, y: rule(n, inputs[0], y) if inputs.keys() == {0} else None


def _of_reshape(n: Node, x: Bounded, y: Value) -> int | None:
    axis = n.ints(1).index(-1) if -1 in n.ints(1) and 0 not in n.ints(1) else None
    return axis if math.prod(y.shape[:axis]) == math.prod(x.value.shape[: x.axis]) else None


def _of_squeeze(n: Node, x: Bounded, _y: Value) -> int | None:
    axes = [axis % x.value.rank for axis in n.ints(1)]
    return x.axis - sum(axis < x.axis for axis in axes) if axes and x.axis not in axes else None


def _of_unsqueeze(n: Node, x: Bounded, y: Value) -> int:
    added = [axis % y.rank for axis in n.ints(1)]
    return [axis for axis in range(y.rank) if axis not in added][x.axis]


# Each gives the result's bounded axis, or None if the op would mix the spare slices with the others.
_AXES: dict[str, Callable[..., int | None]] = {
    "Concat": _of_concat,
    "Gather": _of_gather,
    "GatherND": _of_gather_nd,
    "Reshape": _of_first(_of_reshape),
    "Slice": _of_first(lambda _n, x, _y: x.axis),
    "Split": _of_first(lambda n, x, y: None if n.attribute("axis") % y.rank == x.axis else x.axis),
    "Squeeze": _of_first(_of_squeeze),
    "Transpose": _of_first(lambda n, x, y: n.attribute("perm", range(y.rank)[::-1]).index(x.axis)),
    "Unsqueeze": _of_first(_of_unsqueeze),
}
_ELEMENTWISE = {*elementwise.TRANSLATORS, "Identity"} - {"CastLike"}
