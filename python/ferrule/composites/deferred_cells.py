"""Cells whose step is one kernel.

A thread of a product's epilogue has one gate, and an update needs them all. So the state is the gates
themselves, in f32 and along the last axis but one, and they meet in the next product's prologue. The epilogue
computes its own copy of what it needs from them, since a value that both shared would be stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ferrule.composites.axes import replaced, take
from ferrule.composites.cells import GRU, LSTM, Cell, State, Step, split
from ferrule.net import DType, Value


def _as_slot(x: Value) -> Value:
    return x.builder.reshape(x.builder.cast(x, DType.f32), replaced(x.shape, -1, 1, x.shape[-1]))


def _slots(state: State) -> list[Value]:
    return [take(state[0], -2, index) for index in range(state[0].shape[-2])]


def _spread_slots(state: State) -> list[Value]:
    """Each slot's values in the place of every slot, as the epilogue sees them."""
    (gates,) = state
    return [gates.builder.broadcast(slot, gates.shape) for slot in split(gates, int(gates.shape[-2]), -2)]


def _sums(step: Step, state: State) -> Value:
    b = step.hidden.builder
    return b.reshape(b.cast(step.total(), DType.f32), state[0].shape)


def _with_slots(x: Value, chosen: Value, first: int, count: int = 1) -> Value:
    b = x.builder
    index = b.iota((x.shape[-2], 1), 0)
    return b.select(b.compare("ge", index, first) & b.compare("lt", index, first + count), chosen, x)


@dataclass(frozen=True)
class DeferredLSTM(Cell):
    """Its state is `[i, f * c, g, o]`, which can start only from a hidden state of zero.

    It has no projection or peepholes.
    """

    cell: LSTM

    def pack(self, parts: Sequence[Value]) -> State:
        return [parts[1].builder.pad(_as_slot(parts[1]), [0, 0, 1, 0], [0, 0, 2, 0])]

    def unpack(self, state: State) -> Sequence[Value]:
        admitted, kept, candidate, shown = _slots(state)
        cell = kept + admitted * candidate
        return [shown * self.cell.output(cell), cell]

    def advance(self, step: Step, state: State) -> State:
        admitted, kept, candidate, _ = _spread_slots(state)
        sums = _sums(step, state)
        gates = _with_slots(self.cell.gate(sums), self.cell.candidate(sums), 2)
        return [_with_slots(gates, gates * (kept + admitted * candidate), 1)]


@dataclass(frozen=True)
class DeferredGRU(Cell):
    """Its state is the candidate's share from `h`, then `r` and `z`, its share from the input, and `h`.

    The product has a column for each of the five, with zero weights where nothing is added.
    """

    cell: GRU

    def pack(self, parts: Sequence[Value]) -> State:
        """With an update gate of 1, the hidden state is the one before."""
        b, hidden = parts[0].builder, _as_slot(parts[0])
        slots = b.pad(hidden, [0, 0, 4, 0], [0] * 4)
        return [_with_slots(slots, b.constant(1, DType.f32), 2)]

    def unpack(self, state: State) -> Sequence[Value]:
        return [self._hidden(*_slots(state))]

    def _hidden(self, recalled: Value, reset: Value, update: Value, given: Value, before: Value) -> Value:
        candidate = self.cell.candidate(given + reset * recalled)
        return candidate + update * (before - candidate)

    def advance(self, step: Step, state: State) -> State:
        b, size = step.hidden.builder, step.hidden.shape[-1]

        def padded(x: Value, axis: int, low: int, high: int) -> Value:
            return b.pad(x, replaced([0] * 3, axis, low * size), replaced([0] * 3, axis, high * size))

        def own(x: Value, axis: int) -> Value:
            reset, update, candidate = split(x, 3, axis)
            return padded(b.concat([candidate, reset, update], axis), axis, 0, 2)

        wide = replace(
            step,
            given=padded(step.given, 2, 1, 1),
            input_weight=step.input_weight and padded(step.input_weight, 1, 1, 1),
            input_bias=step.input_bias and padded(step.input_bias, 2, 1, 1),
            weight=own(step.weight, 1),
            bias=step.bias and own(step.bias, 2),
        )
        sums = _sums(wide, state)
        gates = _with_slots(sums, self.cell.gate(sums), 1, 2)
        return [_with_slots(gates, self._hidden(*_spread_slots(state)), 4)]
