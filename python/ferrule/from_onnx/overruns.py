"""Slices that ONNX would shorten at run time. Shapes are fixed, so the outputs behind one become NaN.

NaN in the missing elements alone would not do, as a comparison, a cast or a `Shape` hides it.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import onnx

from ferrule.composites.selecting import any_true
from ferrule.from_onnx.dataflow import names_read
from ferrule.net import Builder, Value
from ferrule.net.shapes import require

_Body = Callable[..., Sequence[Value]]


class Overruns:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        # Scalars that are true if a slice of the present node overruns its axis.
        self.conditions: list[Value] = []
        # The trip count for each loop's counter, which may show that a slice never does.
        self.counts: dict[Value, int] = {}
        self._behind: dict[str, Sequence[Value]] = {}

    def loop(self, count: int, body: _Body, *carried: Value) -> list[Value]:
        """As `Builder.loop`, and brings the conditions of the body out of it. So do the next two."""
        found: list[Value] = []

        def watched(*arguments: Value) -> list[Value]:
            results = self._watching(found, body, *arguments)
            return results if found else results[:-1]

        results = self._b.loop(count, watched, *carried)
        if found:
            self.conditions.append(any_true(results.pop()))
        return results

    def while_loop(self, condition: Value, body: _Body, *carried: Value) -> list[Value]:
        found: list[Value] = []

        def watched(*arguments: Value) -> list[Value]:
            *results, overruns = self._watching(found, body, *arguments[:-1])
            return [*results, arguments[-1] | overruns]

        *results, overruns = self._b.while_loop(condition, watched, *carried, self._b.constant(False))
        self.conditions += [overruns] if found else []
        return results

    def cond(self, condition: Value, *branches: _Body) -> list[Value]:
        found: list[Value] = []
        watched = (functools.partial(self._watching, found, branch) for branch in branches)
        *results, overruns = self._b.cond(condition, *watched)
        self.conditions += [overruns] if found else []
        return results

    def _watching(self, found: list[Value], body: _Body, *arguments: Value) -> list[Value]:
        """The body's results, and then whether it overruns. Its conditions are added to `found`."""
        outer, self.conditions = self.conditions, []
        try:
            results = body(*arguments)
            found += self.conditions
            return [*results, _any(self.conditions) if self.conditions else self._b.constant(False)]
        finally:
            self.conditions = outer

    def end_node(self, node: onnx.NodeProto) -> None:
        """Passes the conditions on to the results of a node of the main graph."""
        earlier = [each for name in sorted(names_read(node)) for each in self._behind.get(name, ())]
        self._behind |= dict.fromkeys(node.output, tuple(dict.fromkeys([*earlier, *self.conditions])))
        self.conditions = []

    def output(self, name: str, value: Value) -> Value:
        if not (conditions := self._behind.get(name)):
            return value
        require(
            value.dtype.is_float,
            "it depends on a Slice that may overrun its axis at run time, which only a float output can "
            "show, as NaN; use Gather, or cast the output to a float",
        )
        return self._b.select(_any(conditions), math.nan, value)


def _any(conditions: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, conditions)
