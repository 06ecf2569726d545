"""Which node defines and which reads each name of a graph."""

from collections import Counter
from collections.abc import Iterable

import onnx

from ferrule.net.shapes import require


def check_names(graph: onnx.GraphProto) -> None:
    """Each name has one definition, which comes before its uses."""
    made = [name for node in graph.node for name in node.output if name]
    stored = [tensor.name for tensor in graph.initializer]
    fed = [port.name for port in graph.input if port.name not in stored]
    for name, count in Counter([*fed, *stored, *made]).items():
        require(count == 1, f"'{name}' is defined {count} times")
    for name in fed:
        require("\0" not in name, f"the name of the input {name!r} has a null character")
    for name in stored:
        require(not name.startswith("$constant."), f"the name of the initializer '{name}' is reserved")
    later = set(made)
    for node in graph.node:
        for name in node.input:
            require(
                name not in later,
                f"{node.op_type} reads '{name}' before it is defined: "
                "the nodes are not sorted topologically, or form a cycle",
            )
        later.difference_update(node.output)


def needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that lead to an output."""
    return sources_of(graph, [port.name for port in graph.output])


def sources_of(graph: onnx.GraphProto, results: Iterable[str]) -> list[onnx.NodeProto]:
    names = set(results)
    nodes = []
    for node in reversed(graph.node):
        if names.intersection(node.output):
            nodes.append(node)
            names |= names_read(node)
    return nodes[::-1]


def names_read(node: onnx.NodeProto) -> set[str]:
    names = set(node.input) - {""}
    for attribute in node.attribute:
        names.update((port.name for port in attribute.g.output), *map(names_read, attribute.g.node))
    return names
