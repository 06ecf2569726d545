"""One step of an RNN, a GRU or an LSTM, for several layers side by side.

Every tensor has the layers as its first axis, and a state has the batch as its second. Gates are in
PyTorch's order: reset, update and candidate, or input, forget, candidate and output.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ferrule.composites.axes import narrow
from ferrule.net import DType, Value

Activation: TypeAlias = Callable[[Value], Value]
State: TypeAlias = Sequence[Value]


def split(x: Value, count: int, axis: int = -1) -> list[Value]:
    size = x.shape[axis] // count
    return [narrow(x, axis, index * size, size) for index in range(count)]


def stack(entries: Sequence[Value], axis: int = 0) -> Value:
    b = entries[0].builder
    return b.concat([b.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in entries], axis)


def _product(x: Value, weight: Value) -> Value:
    return x.builder.matmul(x, weight, transpose_rhs=True)


def _plus(x: Value, bias: Value | None) -> Value:
    return x if bias is None else x + bias


@dataclass(frozen=True)
class Step:
    """The operands of one step. With `input_weight`, each layer but the first reads the one before it."""

    hidden: Value
    # The hoisted product of the sequence, which is zero for a layer that reads another.
    given: Value
    weight: Value
    input_weight: Value | None
    input_bias: Value | None
    bias: Value | None
    projection: Value | None
    peepholes: Value | None

    def total(self) -> Value:
        """What the input and the hidden state add to the gates, from a single product."""
        b, x, weight = self.hidden.builder, self.hidden, self.weight
        if self.input_weight is not None:
            layers, batch, size = x.shape
            # A concat would index the hidden state in two ways, so it could not be computed in the prologue.
            by = f"(l, b, k) -> (l - 1 + k floordiv {size}, b, k mod {size})"
            x, weight = b.remap(x, by, (layers, batch, 2 * size), 0), b.concat([self.input_weight, weight], 2)
        return _plus(_plus(_product(x, weight) + self.given, self.input_bias), self.bias)


class Cell(ABC):
    """A state is made from the hidden state and, in an LSTM, the cell state, and gives them back."""

    def pack(self, parts: Sequence[Value]) -> State:
        return parts

    def unpack(self, state: State) -> Sequence[Value]:
        return state

    @abstractmethod
    def advance(self, step: Step, state: State) -> State: ...


@dataclass(frozen=True)
class RNN(Cell):
    activation: Activation

    def advance(self, step: Step, _state: State) -> State:
        return [self.activation(step.total())]


@dataclass(frozen=True)
class GRU(Cell):
    gate: Activation
    candidate: Activation
    # Whether the reset gate applies before the candidate's product, as ONNX has it by default.
    resets_first: bool = False

    def advance(self, step: Step, _state: State) -> State:
        assert step.input_weight is None, "in a wavefront, a GRU is deferred"
        given = split(_plus(step.given, step.input_bias), 3)
        own = split(_plus(_product(step.hidden, step.weight), step.bias), 3)
        reset, update = (self.gate(given[index] + own[index]) for index in (0, 1))
        if self.resets_first:
            recalled = _product(reset * step.hidden, split(step.weight, 3, 1)[2])
            recalled = _plus(recalled, step.bias and split(step.bias, 3)[2])
        else:
            recalled = reset * own[2]
        return [(1 - update) * self.candidate(given[2] + recalled) + update * step.hidden]


@dataclass(frozen=True)
class LSTM(Cell):
    """The cell state is a long sum, so it is kept in f32."""

    gate: Activation
    candidate: Activation
    output: Activation

    def pack(self, parts: Sequence[Value]) -> State:
        return [parts[0], parts[1].builder.cast(parts[1], DType.f32)]

    def advance(self, step: Step, state: State) -> State:
        b, cell = step.hidden.builder, state[1]
        sums = split(b.cast(step.total(), DType.f32), 4)
        peepholes = step.peepholes and split(b.cast(step.peepholes, DType.f32), 4)

        def gate(index: int, seen: Value) -> Value:
            return self.gate(sums[index] + peepholes[index] * seen if peepholes else sums[index])

        cell = gate(1, cell) * cell + gate(0, cell) * self.candidate(sums[2])
        hidden = b.cast(gate(3, cell) * self.output(cell), step.hidden.dtype)
        return [_product(hidden, step.projection) if step.projection else hidden, cell]
