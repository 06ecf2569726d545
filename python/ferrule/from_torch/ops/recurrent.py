"""Recurrent layers, as loops. A training step unrolls them instead, since a loop has no gradient."""

from collections.abc import Sequence

from ferrule.composites.axes import take
from ferrule.composites.cells import GRU, LSTM, RNN, Cell
from ferrule.composites.recurrent import Layer, run_stack
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value
from ferrule.net.shapes import require


def _cell(call: Call) -> Cell:
    net = call.net
    return {
        "lstm": LSTM(net.sigmoid, net.tanh, net.tanh),
        "gru": GRU(net.sigmoid, net.tanh),
        "rnn_tanh": RNN(net.tanh),
        "rnn_relu": RNN(net.relu),
    }[call.name]


@translates("lstm.input", "gru.input", "rnn_tanh.input", "rnn_relu.input")
def _recurrent(
    call: Call,
    x: Value,
    initial: Value | Sequence[Value],
    parameters: Sequence[Value],
    has_biases: bool,
    depth: int,
    dropout: float,
    is_training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Value, ...]:
    draws = is_training and dropout > 0 and depth > 1
    require(not draws, "its dropout draws random numbers; call eval() on the model")
    directions, order = 2 if bidirectional else 1, (1, 0, 2) if batch_first else (0, 1, 2)
    count = len(parameters) // (depth * directions)
    starts = [initial] if isinstance(initial, Value) else initial
    given = [None if each in call.known and not call.known[each].any() else each for each in starts]

    def layer(index: int) -> Layer:
        input_weight, weight, *rest = map(call.promote, parameters[index * count : (index + 1) * count])
        input_bias, bias = rest[:2] if has_biases else (None, None)
        own = [each and take(call.promote(each), 0, index) for each in given]
        projection = rest[-1] if len(rest) % 2 else None
        return Layer(input_weight, weight, input_bias, bias, own, index % directions == 1, projection)

    layers = [[layer(level * directions + each) for each in range(directions)] for level in range(depth)]
    y, ends = run_stack(_cell(call), call.net.transpose(call.promote(x), order), layers)
    return call.net.transpose(y, order), *ends
