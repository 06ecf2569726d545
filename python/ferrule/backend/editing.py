"""Small changes to FX graphs."""

import contextlib
import copy
import operator
from typing import Any

from torch import Tensor, fx


def at_start(graph: fx.Graph) -> contextlib.AbstractContextManager[Any]:
    """New nodes go between the arguments and the first op."""
    inserting: contextlib.AbstractContextManager[Any] = graph.inserting_before(
        next(node for node in graph.nodes if node.op != "placeholder")
    )
    return inserting


def make_argument(node: fx.Node) -> fx.Node:
    """Replaces the node with a new, last argument of its graph."""
    graph = node.graph
    with at_start(graph):
        argument = graph.placeholder(f"given_{node.name}")
    node.replace_all_uses_with(argument, propagate_meta=True)
    graph.erase_node(node)
    return argument


def lift_attributes(module: fx.GraphModule) -> tuple[fx.GraphModule, list[Tensor]]:
    """A graph that takes the tensors that this one holds after its own arguments, and those tensors."""
    graph, held = copy.deepcopy(module.graph), []
    arguments: dict[str, fx.Node] = {}
    for node in graph.find_nodes(op="get_attr"):
        if node.target in arguments:
            node.replace_all_uses_with(arguments[node.target])
            graph.erase_node(node)
        elif isinstance(value := operator.attrgetter(node.target)(module), Tensor):
            arguments[node.target] = make_argument(node)
            held.append(value)
    return (fx.GraphModule(module, graph) if held else module), held
