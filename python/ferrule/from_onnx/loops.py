"""`Loop` and `Scan`, where the number of iterations is known at import."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from ferrule.composites.axes import flip
from ferrule.from_onnx.node import Node
from ferrule.from_onnx.tensors import Tensor, as_value
from ferrule.net import Shape, Value, shapes
from ferrule.net.shapes import require

# Translates a graph on the given inputs, in the scope of the node that holds it.
RunBody: TypeAlias = Callable[[onnx.GraphProto, Sequence[Tensor]], list[Tensor]]


def _body(n: Node, inputs: int, outputs: int) -> onnx.GraphProto:
    graph: onnx.GraphProto = n.attribute("body")
    require(isinstance(graph, onnx.GraphProto), "it has no body")
    for role, count, ports in ("inputs", inputs, graph.input), ("outputs", outputs, graph.output):
        require(len(ports) == count, f"its body needs {count} {role}, but has {len(ports)}")
    return graph


def _declared_single(port: onnx.ValueInfoProto) -> Shape:
    """The counter and the condition are scalars, but some exporters declare them as vectors."""
    return (1,) * len(port.type.tensor_type.shape.dim)


def _loop(n: Node, run_body: RunBody) -> list[Tensor]:
    graph = _body(n, max(n.input_count, 2), n.output_count + 1)
    require(n.has(0), "it needs a constant trip count")
    count, starts = int(n.constant(0).item()), not n.has(1) or bool(n.constant(1).item())
    if count < 1 or not starts:
        return _without_iterations(n, [n.tensor(index) for index in range(2, n.input_count)])

    def body(counter: Value, *carried: Value) -> list[Value]:
        counter_shape, condition_shape = map(_declared_single, graph.input[:2])
        counter = n.b.reshape(counter, counter_shape)
        n.overruns.counts[counter] = count
        goes_on, *results = run_body(graph, [counter, np.full(condition_shape, True), *carried])
        # Runtimes disagree on whether a loop that is given no condition heeds that of its body.
        is_true = isinstance(goes_on, np.ndarray) and bool(goes_on.all())
        require(is_true, "its body may end it early: the condition must stay true whatever the data")
        return [as_value(n.b, result) for result in results]

    return [*n.overruns.loop(count, body, *map(n.value, range(2, n.input_count)))]


def _without_iterations(n: Node, carried: list[Tensor]) -> list[Tensor]:
    has_stacks = any(map(n.wants, range(len(carried), n.output_count)))
    require(not has_stacks, "it never runs, and empty tensors are not supported")
    return carried


def _layouts(n: Node, role: str, count: int) -> list[tuple[int, int]]:
    """The axis of each scanned input or output, and whether it runs backwards."""
    axes, directions = (n.attribute(f"scan_{role}_{name}", [0] * count) for name in ("axes", "directions"))
    require(len(axes) == len(directions) == count, f"it needs an axis and a direction for each scan {role}")
    return list(zip(axes, directions, strict=True))


def _placed(stack: Value, axis: int, backwards: int) -> Value:
    """Moves the iterations from the first axis to `axis`."""
    order = list(range(1, stack.rank))
    order.insert(shapes.axis(axis, stack.rank), 0)
    return stack.builder.transpose(flip(stack, 0) if backwards else stack, order)


def _scan(n: Node, run_body: RunBody) -> list[Tensor]:
    require(n.version >= 9, "its version of opset 8, which has a batch axis, is not supported")
    graph = _body(n, n.input_count, n.output_count)
    operands, scanned = n.values(), n.attribute("num_scan_inputs", 0)
    require(1 <= scanned <= len(operands), f"num_scan_inputs = {scanned} does not fit its inputs")
    states = len(operands) - scanned
    sources = list(zip(operands[states:], _layouts(n, "input", scanned), strict=True))
    count, *others = {int(x.shape[shapes.axis(axis, x.rank)]) for x, (axis, _) in sources}
    require(not others, "its scan inputs differ in length")

    def body(i: Value, *carried: Value) -> list[Value]:
        rows = [n.b.gather(x, count - 1 - i if backwards else i, axis) for x, (axis, backwards) in sources]
        return [as_value(n.b, result) for result in run_body(graph, [*carried, *rows])]

    results = n.overruns.loop(count, body, *operands[:states])
    stacks = zip(results[states:], _layouts(n, "output", len(results) - states), strict=True)
    return [*results[:states], *(_placed(stack, *layout) for stack, layout in stacks)]


LOOPS: dict[str, Callable[[Node, RunBody], list[Tensor]]] = {"Loop": _loop, "Scan": _scan}
