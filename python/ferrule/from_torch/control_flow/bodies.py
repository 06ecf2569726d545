"""Builds a loop or a branch from the bodies between its markers."""

import functools
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ferrule.composites.checks import Checks
from ferrule.from_torch.assertions import ASSERT
from ferrule.from_torch.control_flow.markers import IF, WHILE
from ferrule.from_torch.control_flow.nesting import Body
from ferrule.from_torch.ops.table import UNUSED, Unavailable
from ferrule.from_torch.symbolic.symbols import follows_from_sizes
from ferrule.net import Builder, Value

_LEFT_INSIDE = Unavailable("it uses a tensor from the body of a loop or a branch, which that does not return")


@dataclass(frozen=True)
class Bodies:
    """Its fields are those of the translation that met them."""

    net: Builder
    checks: Checks
    checked_accesses: Container[fx.Node]
    results: dict[fx.Node, Any]
    translate: Callable[[list[fx.Node]], None]
    # Given an argument and its node, the values for it.
    operand: Callable[[Any, fx.Node], Any]

    def build(self, bodies: Sequence[Body]) -> list[Value]:
        first, begin = bodies[0], bodies[0].begin
        head, carried = self.operand(begin.args, begin)
        net = self.checks if any(map(self._may_fail, bodies)) else self.net
        if begin.target is IF:
            return net.cond(head, *(functools.partial(self._enter, each, UNUSED) for each in bodies))
        loop = net.while_loop if begin.target is WHILE else net.loop
        return loop(head, functools.partial(self._enter, first), *carried)

    def _may_fail(self, body: Body) -> bool:
        """Other bodies need not pass a failure on."""
        return _has_numbers_from_data(body) or any(node in self.checked_accesses for node in body.nodes)

    def _enter(self, body: Body, *arguments: Value | Unavailable) -> Any:
        self.results[body.begin] = list(arguments)
        try:
            self.translate(body.nodes)
            return self.operand(body.end.args[1], body.end)
        finally:
            for node in self.results.keys() & body.nodes:
                if isinstance(traced := node.meta.get("val"), list | tuple):
                    self.results[node] = [_LEFT_INSIDE] * len(traced)
                elif not follows_from_sizes(traced):
                    self.results[node] = _LEFT_INSIDE


def _has_numbers_from_data(body: Body) -> bool:
    nodes = (each for node in body.nodes for each in (node, *node.all_input_nodes))
    return any(node.target is ASSERT or free_unbacked_symbols(node.meta.get("val")) for node in nodes)
