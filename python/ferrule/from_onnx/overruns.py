"""Fails a run that writes outside a cache, or in which ONNX would shorten a slice, as fixed shapes cannot.

The float outputs behind it also become NaN, for a caller that does not wait to ask. NaN in the missing
elements alone would not do, as a comparison, a cast or a `Shape` hides it.
"""

import math
from collections.abc import Collection, Iterable, Sequence

import onnx

from ferrule.composites.checks import Checks, any_of, any_outside
from ferrule.composites.indexing import Index
from ferrule.from_onnx.dataflow import names_read, sources_of
from ferrule.net import Builder, Size, Value
from ferrule.net.failures import OVERRUN
from ferrule.net.shapes import require


class Overruns(Checks):
    """Its conditions are those of the present node."""

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        # The trip count for each loop's counter, which may show that a slice never overruns.
        self.counts: dict[Value, int] = {}
        self._behind: dict[str, Sequence[Value]] = {}
        # The results of TensorScatter, which a caller may pass in again.
        self.caches: set[Value] = set()
        self._states: Collection[str] = ()
        self._before_states: set[str] = set()
        self._behind_slices: set[str] = set()
        self.is_before_state = self._is_behind_slice = False

    def note_states(self, graph: onnx.GraphProto, outputs: Collection[str]) -> None:
        """Takes the outputs that update states."""
        self._states = outputs
        self._before_states = {name for node in sources_of(graph, outputs) for name in node.output if name}

    def begin_node(self, node: onnx.NodeProto) -> None:
        self.is_before_state = not self._before_states.isdisjoint(node.output)
        self._is_behind_slice = not self._behind_slices.isdisjoint(names_read(node))

    def note_slice(self, overruns: Value) -> None:
        self.conditions.append(overruns)
        self._is_behind_slice = True

    def note_write(self, index: Index, size: Size, *, from_end: bool) -> None:
        if isinstance(index, Value):
            self.conditions.append(any_outside(self._b, index, size, from_end=from_end))

    def end_node(self, node: onnx.NodeProto) -> None:
        """Passes the conditions on to the results of a node of the main graph."""
        earlier = [each for name in sorted(names_read(node)) for each in self._behind.get(name, ())]
        self._behind |= dict.fromkeys(node.output, tuple(dict.fromkeys([*earlier, *self.conditions])))
        self._behind_slices.update(filter(None, node.output) if self._is_behind_slice else ())
        self.conditions = []

    def output(self, name: str, value: Value) -> Value:
        """A cache or a state is spared after a write, which loses only what was out of range."""
        require(
            value.dtype.is_float or name not in self._behind_slices,
            "it depends on a Slice that may overrun its axis at run time, which only a float output can "
            "show, as NaN; use Gather, or cast the output to a float",
        )
        conditions = self._behind.get(name)
        is_spared = (value in self.caches or name in self._states) and name not in self._behind_slices
        if not conditions or not value.dtype.is_float or is_spared:
            return value
        return self._b.select(any_of(conditions), math.nan, value)

    def failure(self, outputs: Iterable[str]) -> dict[str, Value]:
        """The further output, if any of these lies behind a node that may fail."""
        conditions = dict.fromkeys(each for name in outputs for each in self._behind.get(name, ()))
        return {OVERRUN: any_of(conditions)} if conditions else {}
