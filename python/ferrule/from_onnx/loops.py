"""`Loop` and `Scan`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import onnx

from ferrule.composites.axes import flip
from ferrule.errors import ModelError
from ferrule.from_onnx.node import Node
from ferrule.from_onnx.tensors import Bounded, Tensor, as_value
from ferrule.net import Shape, Value, shapes
from ferrule.net.dtype import LARGEST_I32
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


class _EndsOnDataError(Exception):
    """Holds the rows that an iteration of the loop adds to its stacks."""


def _loop(n: Node, run_body: RunBody) -> Sequence[Tensor | Bounded]:
    graph = _body(n, max(n.input_count, 2), n.output_count + 1)
    count = int(n.constant(0).item()) if n.has(0) and not isinstance(n.tensor(0), Value) else None
    starts = not n.has(1) or isinstance(n.tensor(1), Value) or bool(n.constant(1).item())
    if not starts or (count is not None and count < 1):
        return _without_iterations(n, [n.tensor(index) for index in range(2, n.input_count)])
    carried = [*map(n.value, range(2, n.input_count))]

    def iteration(counter: Value, *values: Value) -> tuple[Value | None, list[Value]]:
        """The condition, unless it is always true, and the other results."""
        counter_shape, condition_shape = map(_declared_single, graph.input[:2])
        counter = n.b.reshape(counter, counter_shape)
        n.overruns.counts |= {counter: count} if count else {}
        goes_on, *results = run_body(graph, [counter, np.full(condition_shape, True), *values])
        is_true = isinstance(goes_on, np.ndarray) and bool(goes_on.all())
        require(
            is_true or n.has(1), "runtimes disagree on whether its body may end it, as it has no condition"
        )
        return None if is_true else n.b.reshape(as_value(n.b, goes_on), []), [
            as_value(n.b, y) for y in results
        ]

    def counted(*arguments: Value) -> list[Value]:
        goes_on, results = iteration(*arguments)
        if goes_on or (n.has(1) and isinstance(n.tensor(1), Value)):
            raise _EndsOnDataError(*results[len(carried) :])
        return results

    if count is None or count > LARGEST_I32:
        if any(map(n.wants, range(len(carried), n.output_count))):
            if n.has(0):
                n.fixed(0)
            raise ModelError("its scan outputs need a constant trip count, to bound their size")
        return _on_data(n, iteration, carried, [])
    try:
        return n.overruns.loop(count, counted, *carried)
    except _EndsOnDataError as found:
        stacks = [n.b.broadcast(n.b.constant(0, row.dtype), [count, *row.shape]) for row in found.args]
    return _on_data(n, iteration, carried, stacks)


def _on_data(
    n: Node,
    iteration: Callable[..., tuple[Value | None, list[Value]]],
    carried: Sequence[Value],
    stacks: Sequence[Value],
) -> list[Value | Bounded]:
    """Each iteration writes its rows into the `stacks`, which have room for the trip count."""
    net = n.b
    limit, starts = (net.reshape(n.value(index), []) if n.has(index) else None for index in range(2))
    if (known := n.known(0)) is not None and known.item() > LARGEST_I32:  # Exporters write that for none.
        limit = None

    def goes_on(done: Value, condition: Value | None) -> Value:
        holds = condition or net.constant(True)
        return holds & net.compare("lt", done, limit) if limit else holds

    def body(counter: Value, _done: Value, *values: Value) -> list[Value]:
        condition, results = iteration(counter, *values[: len(carried)])
        require(bool(condition or limit), "it never ends: it has no trip count, and its condition stays true")
        written = [
            net.scatter(stack, net.reshape(counter, [1]), net.reshape(row, [1, *row.shape]))
            for stack, row in zip(values[len(carried) :], results[len(carried) :], strict=False)
        ]
        return [goes_on(counter + 1, condition), counter + 1, *results[: len(carried)], *written]

    none = net.size(0)
    done, *results = n.overruns.while_loop(goes_on(none, starts), body, none, *carried, *stacks)
    return [*results[: len(carried)], *(Bounded(stack, 0, done) for stack in results[len(carried) :])]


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


LOOPS: dict[str, Callable[[Node, RunBody], Sequence[Tensor | Bounded]]] = {"Loop": _loop, "Scan": _scan}
