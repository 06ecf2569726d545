"""Finds the bodies between the markers of a graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torch import fx

from ferrule.errors import ModelError
from ferrule.from_torch.control_flow.markers import CLOSERS


@dataclass(frozen=True)
class Body:
    begin: fx.Node
    nodes: list[fx.Node]
    end: fx.Node


def nested(nodes: Iterable[fx.Node]) -> Iterator[tuple[fx.Node, list[Body]]]:
    """The outermost nodes. A loop or a branch is given as its last marker, with its bodies."""
    remaining = iter(nodes)
    for node in remaining:
        bodies, last = [], node
        while last.target in CLOSERS:
            bodies.append(_body_after(last, remaining))
            last = bodies[-1].end
        yield last, bodies


def _body_after(begin: fx.Node, remaining: Iterator[fx.Node]) -> Body:
    nodes: list[fx.Node] = []
    for node in remaining:
        if node.target is CLOSERS[begin.target] and begin in node.all_input_nodes[0].all_input_nodes:
            return Body(begin, nodes, node)
        nodes.append(node)
    raise ModelError("a tensor from the body of a loop is used in place of the loop's results")
