"""Slices that ONNX would shorten at run time. Shapes are fixed, so such a run fails.

The outputs behind the slice also become NaN, for a caller that does not wait to ask. NaN in the missing
elements alone would not do, as a comparison, a cast or a `Shape` hides it.
"""

import math
from collections.abc import Iterable, Sequence

import onnx

from ferrule.composites.checks import Checks, any_of
from ferrule.from_onnx.dataflow import names_read
from ferrule.net import Builder, Value
from ferrule.net.failures import OVERRUN
from ferrule.net.shapes import require


class Overruns(Checks):
    """Its conditions are those of the present node."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        # The trip count for each loop's counter, which may show that a slice never overruns.
        self.counts: dict[Value, int] = {}
        self._behind: dict[str, Sequence[Value]] = {}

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
        return self._b.select(any_of(conditions), math.nan, value)

    def failure(self, outputs: Iterable[str]) -> dict[str, Value]:
        """The further output, if any of these lies behind a slice that may overrun."""
        conditions = dict.fromkeys(each for name in outputs for each in self._behind.get(name, ()))
        return {OVERRUN: any_of(conditions)} if conditions else {}
