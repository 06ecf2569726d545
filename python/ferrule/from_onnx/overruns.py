"""Slices that ONNX would shorten at run time. Shapes are fixed, so the outputs behind one become NaN.

NaN in the missing elements alone would not do, as a comparison, a cast or a `Shape` hides it.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import onnx

from ferrule.from_onnx.dataflow import names_read
from ferrule.net import Builder, DType, Value
from ferrule.net.shapes import require


class Overruns:
    def __init__(self, builder: Builder) -> None:
        self._b = builder
        # Scalars that are true if a slice of the present node overruns its axis.
        self.conditions: list[Value] = []
        # The trip count for each loop's counter, which may show that a slice never does.
        self.counts: dict[Value, int] = {}
        self._behind: dict[str, Sequence[Value]] = {}

    def loop(self, count: int, body: Callable[..., Sequence[Value]], *carried: Value) -> list[Value]:
        """As `Builder.loop`, and brings the conditions of the body out of it."""
        outer, inner = self.conditions, list[Value]()

        def watched(*arguments: Value) -> list[Value]:
            return [*body(*arguments), *([_any(inner)] if inner else [])]

        self.conditions = inner
        try:
            results = self._b.loop(count, watched, *carried)
        finally:
            self.conditions = outer
        if inner:
            most = self._b.reduce("max", self._b.cast(results.pop(), DType.i32), [0])
            outer.append(self._b.compare("ne", most, 0))
        return results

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
