"""RNN, GRU and LSTM, unrolled over the sequence and computed in f32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ferrule.composites.axes import narrow, take
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import Builder, DType, Value, shapes
from ferrule.net.shapes import require

_ACTIVATIONS = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_INITIAL_STATE, _PEEPHOLES = 5, 7


@dataclass(frozen=True)
class _Cell:
    """The parameters of one direction. A step takes the input's share of the gates, and the state."""

    b: Builder
    weight: Value
    bias: Value | None
    peepholes: Value | None
    activations: Sequence[str]
    linear_before_reset: bool

    def rnn(self, given: Value, state: Sequence[Value]) -> list[Value]:
        return [self.b.unary(self.activations[0], given + self.b.linear(state[0], self.weight, self.bias))]

    def gru(self, given: Value, state: Sequence[Value]) -> list[Value]:
        b, (hidden,), (f, g) = self.b, state, self.activations
        inputs, own = _split(given, 3, 1), _split(b.linear(hidden, self.weight, self.bias), 3, 1)
        update, reset = (b.unary(f, inputs[gate] + own[gate]) for gate in (0, 1))
        if self.linear_before_reset:
            recalled = reset * own[2]
        else:
            bias = self.bias and _split(self.bias, 3)[2]
            recalled = b.linear(reset * hidden, _split(self.weight, 3)[2], bias)
        return [(1 - update) * b.unary(g, inputs[2] + recalled) + update * hidden]

    def lstm(self, given: Value, state: Sequence[Value]) -> list[Value]:
        b, (hidden, cell), (f, g, h) = self.b, state, self.activations
        gates = _split(given + b.linear(hidden, self.weight, self.bias), 4, 1)

        def gate(index: int, seen: Value) -> Value:
            if self.peepholes is None:
                return b.unary(f, gates[index])
            return b.unary(f, gates[index] + _split(self.peepholes, 3)[index] * seen)

        cell = gate(2, cell) * cell + gate(0, cell) * b.unary(g, gates[3])
        return [gate(1, cell) * b.unary(h, cell), cell]


_STEPS: dict[str, Callable[[_Cell, Value, Sequence[Value]], list[Value]]] = {
    "RNN": _Cell.rnn,
    "GRU": _Cell.gru,
    "LSTM": _Cell.lstm,
}


def _split(x: Value, count: int, axis: int = 0) -> list[Value]:
    size = x.shape[axis] // count
    return [narrow(x, axis, index * size, size) for index in range(count)]


def _stack(b: Builder, entries: Sequence[Value]) -> Value:
    return b.concat([b.reshape(x, (1, *x.shape)) for x in entries], 0)


def _activations(n: Node, directions: int) -> list[list[str]]:
    default = _ACTIVATIONS[n.op]
    names = [name.decode() for name in n.attribute("activations", default * directions)]
    for name in names:
        require(name in ("Relu", "Sigmoid", "Tanh"), f"the activation {name} is not supported")
    return [[names[d * len(default) + i].lower() for i in range(len(default))] for d in range(directions)]


def _recurrent(n: Node) -> list[Tensor]:
    b, dtype, batch_first = n.b, n.value(0).dtype, n.flag("layout")
    n.choice("input_forget", (0,))
    backward = _BACKWARD[n.choice("direction", tuple(_BACKWARD))]

    def swapped(x: Value) -> Value:
        return b.transpose(x, (1, 0, 2)) if batch_first else x

    def operand(index: int, direction: int, *shape: int) -> Value:
        value = b.cast(n.value(index), DType.f32)
        value = swapped(value) if _INITIAL_STATE <= index < _PEEPHOLES else value
        shapes.parameters((len(backward), *shape), **{f"input {index}": value})
        return take(value, 0, direction)

    x, lengths = swapped(b.cast(n.value(0), DType.f32)), n.optional(4)
    steps, batch, features = x.shape
    size = n.attribute("hidden_size", n.tensor(2).shape[-1])
    width, zeros = _GATES[n.op] * size, b.broadcast(b.constant(0, DType.f32), (batch, size))
    sequences, finals = [], []
    for d, activations in enumerate(_activations(n, len(backward))):
        biases = _split(operand(3, d, 2 * width), 2) if n.has(3) else (None, None)
        peepholes = operand(_PEEPHOLES, d, 3 * size) if n.has(_PEEPHOLES) else None
        weight = operand(2, d, width, size)
        cell = _Cell(b, weight, biases[1], peepholes, activations, bool(n.attribute("linear_before_reset")))
        given = b.linear(x, operand(1, d, width, features), biases[0])
        initial = range(_INITIAL_STATE, _INITIAL_STATE + (2 if n.op == "LSTM" else 1))
        state = [operand(index, d, batch, size) if n.has(index) else zeros for index in initial]
        outputs = [zeros] * steps
        for step in range(steps)[:: -1 if backward[d] else 1]:
            new = _STEPS[n.op](cell, take(given, 0, step), state)
            outputs[step] = new[0]
            if lengths is not None:
                running = b.compare("gt", b.reshape(lengths, (batch, 1)), step)
                outputs[step] = b.select(running, new[0], 0)
                new = [b.select(running, now, before) for now, before in zip(new, state, strict=True)]
            state = new
        sequences.append(_stack(b, outputs))
        finals.append(state)
    y = b.transpose(_stack(b, sequences), (2, 1, 0, 3) if batch_first else (1, 0, 2, 3))
    results = [y, *(swapped(_stack(b, states)) for states in zip(*finals, strict=True))]
    return [b.cast(result, dtype) for result in results]


TRANSLATORS: dict[str, Translator] = dict.fromkeys(_STEPS, _recurrent)
