"""RNN, GRU and LSTM."""

from collections.abc import Sequence
from dataclasses import dataclass

from ferrule.composites.axes import take
from ferrule.composites.cells import GRU, LSTM, RNN, Cell, split, stack
from ferrule.composites.recurrent import Layer, run_directions
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import Size, Value
from ferrule.net.shapes import require

_ACTIVATIONS = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}
# Where ONNX keeps each of a cell's gates. The candidate has no peephole, so any will do for it.
_GATES = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}
_PEEPHOLE_GATES = (0, 2, 0, 1)
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_BIASES, _LENGTHS, _INITIAL_STATE, _PEEPHOLES = 3, 4, 5, 7
# The defaults of each activation's alpha and beta, as far as it takes them.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "Elu": (1.0,),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
}


@dataclass(frozen=True)
class _Activation:
    name: str
    parameters: Sequence[float]

    def __call__(self, x: Value) -> Value:
        b = x.builder
        match self.name, self.parameters:
            case "Elu", [alpha]:
                return b.elu(x, alpha=alpha)
            case "HardSigmoid", [alpha, beta]:
                return b.clamp(x * alpha + beta, min=0, max=1)
            case "LeakyRelu", [alpha]:
                return b.leaky_relu(x, slope=alpha)
            case "Softsign", _:
                return x / (1 + b.abs(x))
        return b.unary(self.name.lower(), x)


def _cells(n: Node, directions: int) -> list[Cell]:
    count = len(_ACTIVATIONS[n.op])
    names = [name.decode() for name in n.attribute("activations", _ACTIVATIONS[n.op] * directions)]
    # Each activation takes the next alpha and the next beta, if it has use for them.
    numbers = [iter(n.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")]
    activations = []
    for name in names:
        require(name in _PARAMETERS, f"the activation {name} is not supported")
        activations.append(_Activation(name, list(map(next, numbers, _PARAMETERS[name]))))

    def cell(own: Sequence[_Activation]) -> Cell:
        if n.op == "GRU":
            return GRU(own[0], own[1], resets_first=not n.attribute("linear_before_reset"))
        return LSTM(own[0], own[1], own[2]) if n.op == "LSTM" else RNN(own[0])

    return [cell(activations[index * count :]) for index in range(directions)]


def _swapped(n: Node, x: Value) -> Value:
    return n.b.transpose(x, (1, 0, 2)) if n.flag("layout") else x


def _layer(n: Node, x: Value, direction: int, backward: Sequence[bool]) -> Layer:
    _, batch, features = x.shape
    size, gates = n.attribute("hidden_size", n.tensor(2).shape[-1]), _GATES[n.op]
    width = len(gates) * size

    def operand(index: int, *shape: Size) -> Value:
        value = _swapped(n, n.value(index)) if _INITIAL_STATE <= index < _PEEPHOLES else n.value(index)
        n.parameters((len(backward), *shape), **{f"input {index}": value})
        return take(value, 0, direction)

    def ordered(value: Value, places: Sequence[int] = gates) -> Value:
        parts = split(value, int(value.shape[0]) // size, 0)
        return n.b.concat([parts[place] for place in places], 0)

    def initial(index: int) -> Value | None:
        value, known = operand(index, batch, size) if n.has(index) else None, n.known(index)
        return value if known is None or known.any() else None

    input_bias, bias = map(ordered, split(operand(_BIASES, 2 * width), 2)) if n.has(_BIASES) else (None, None)
    return Layer(
        ordered(operand(1, width, features)),
        ordered(operand(2, width, size)),
        input_bias,
        bias,
        [initial(_INITIAL_STATE + part) for part in range(2 if n.op == "LSTM" else 1)],
        backward[direction],
        peepholes=ordered(operand(_PEEPHOLES, 3 * size), _PEEPHOLE_GATES) if n.has(_PEEPHOLES) else None,
    )


def _recurrent(n: Node) -> list[Tensor]:
    n.choice("input_forget", (0,))
    backward = _BACKWARD[n.choice("direction", tuple(_BACKWARD))]
    x, lengths, cells = _swapped(n, n.value(0)), n.optional(_LENGTHS), _cells(n, len(backward))
    layers = [_layer(n, x, direction, backward) for direction in range(len(backward))]
    if cells[0] == cells[-1]:
        runs = [run_directions(cells[0], x, layers, lengths)]
    else:
        runs = [run_directions(cell, x, [layer], lengths) for cell, layer in zip(cells, layers, strict=True)]
    y = stack([output for outputs, _ in runs for output in outputs], 1)
    ends = [_swapped(n, n.b.concat(parts, 0)) for parts in zip(*(end for _, end in runs), strict=True)]
    return [n.b.transpose(y, (2, 0, 1, 3)) if n.flag("layout") else y, *ends]


TRANSLATORS: dict[str, Translator] = dict.fromkeys(_GATES, _recurrent)
