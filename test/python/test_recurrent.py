"""Recurrent layers, which become loops."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import ferrule
from ferrule.composites import recurrent
from ferrule.from_torch import import_module
from harness import onnx_models
from harness.dynamic import ranges_of
from harness.modules import Holder, compiled

pytestmark = [
    pytest.mark.filterwarnings("ignore:The tensor attributes", "ignore:LSTM with projections"),
    pytest.mark.usefixtures("seeded_inference"),
]

LAYERS = {
    "lstm_stack": lambda: nn.LSTM(3, 4, 3, batch_first=True),
    "lstm_both_ways": lambda: nn.LSTM(3, 4, 2, bidirectional=True, bias=False),
    "lstm_projected": lambda: nn.LSTM(3, 4, 2, proj_size=2),
    "gru_stack": lambda: nn.GRU(3, 4, 3),
    "gru_both_ways": lambda: nn.GRU(3, 4, bidirectional=True, batch_first=True),
    "rnn": lambda: nn.RNN(3, 4, 2, nonlinearity="relu"),
}


def assert_matches(model, *inputs, **options):
    ours = compiled(model, *inputs, precision="strict", **options)
    torch.testing.assert_close(ours(*inputs), model(*inputs))
    return ours


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_from_zeros_and_then_from_its_last_state(name, device):
    def in_two_parts(self, x):
        y, state = self.layer(x)
        return y, self.layer(-x, state)

    assert_matches(Holder(in_two_parts, layer=LAYERS[name]()), torch.randn(2, 3, 3), device=device)


def test_a_single_step_needs_no_loop():
    model, inputs = nn.LSTM(3, 4, 2), (torch.randn(1, 3), (torch.randn(2, 4), torch.randn(2, 4)))
    imported = import_module(model, inputs)
    assert "net.loop" not in imported.network.text
    torch.testing.assert_close(ferrule.compile(imported, device="reference")(*inputs), model(*inputs))


@pytest.mark.parametrize(("kind", "cached", "loops"), [(nn.LSTM, 4, 2), (nn.GRU, 1, 3)])
def test_a_stack_that_outgrows_the_cache_runs_in_several_loops(kind, cached, loops, monkeypatch):
    model, x = kind(3, 4, 3), torch.randn(2, 1, 3)
    monkeypatch.setattr(recurrent, "_MOST_WAVEFRONT_BYTES", cached * model.weight_hh_l0.nbytes)
    imported = import_module(model, (x,))
    assert imported.network.text.count("net.loop") == loops
    torch.testing.assert_close(ferrule.compile(imported, device="reference")(x), model(x))


def test_a_layer_within_a_loop(device):
    def forward(self, x):
        return ferrule.loop(3, lambda _, y: self.layer(y)[0], x)

    assert_matches(Holder(forward, layer=nn.LSTM(4, 4, 2)), torch.randn(3, 2, 4), device=device)


def test_the_batch_may_vary(device):
    model, axes = nn.LSTM(3, 4, 2, batch_first=True), ({0: torch.export.Dim("batch", min=2, max=6)},)
    ours = assert_matches(model, torch.randn(4, 2, 3), device=device, dynamic_shapes=axes)
    assert ranges_of(ours) == {"batch": (2, 6)}
    x = torch.randn(5, 2, 3)
    torch.testing.assert_close(ours(x), model(x))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_step_of_a_whole_stack_is_one_launch(kind):
    model, x = kind(32, 64, 2).half(), torch.randn(5, 1, 32).half()
    ours = compiled(model, x, device="sim")
    repeated = [launch["passes"] for launch in ours.info()["launches"] if launch.get("passes", 1) > 1]
    assert repeated == [6]
    torch.testing.assert_close(ours(x), model.float()(x.float()), rtol=0, atol=1e-3, check_dtype=False)


def onnx_layer(op, attributes, inputs):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    shapes = {"w": (4 * gates, 3), "r": (4 * gates, 4), "b": (8 * gates,), "p": (12,)}
    weights = {name: torch.randn(2, *shape).numpy() for name, shape in shapes.items()}
    weights |= {name: torch.randn(2, 2, 4).numpy() for name in "hc"}
    node = f'{op}<hidden_size = 4, direction = "bidirectional"{attributes}>({inputs})'
    return onnx_models.parse(f"g (float[5, 2, 3] x) => (float[] y, float[] z) {{ y, z = {node} }}", **weights)


def stepped(model, x, cell):
    """The outputs of a bidirectional layer. `cell` takes a direction, its weights, an input and a state."""
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    y = np.zeros((5, 2, 2, 4), np.float32)
    for direction, steps in enumerate([range(5), reversed(range(5))]):
        own = {name: array[direction] for name, array in weights.items()}
        state = own["h"], own["c"]
        for step in steps:
            state = cell(direction, own, x[step], *state)
            y[step, direction] = state[0]
    return y


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(_direction, own, x, h, c):
    i, o, f, g = np.split(x @ own["w"].T + h @ own["r"].T + sum(np.split(own["b"], 2)), 4, 1)
    to_input, to_output, to_forget = np.split(own["p"], 3)
    c = sigmoid(f + to_forget * c) * c + sigmoid(i + to_input * c) * np.tanh(g)
    return sigmoid(o + to_output * c) * np.tanh(c), c


def gru(_direction, own, x, h, c):
    given = np.split(x @ own["w"].T + sum(np.split(own["b"], 2)), 3, 1)
    update, reset, candidate = np.split(own["r"], 3)
    z, r = sigmoid(given[0] + h @ update.T), sigmoid(given[1] + h @ reset.T)
    return (1 - z) * np.tanh(given[2] + (r * h) @ candidate.T) + z * h, c


def rnn(direction, own, x, h, c):
    total = x @ own["w"].T + h @ own["r"].T
    return np.clip(0.25 * total + 0.5, 0, 1) if direction else np.maximum(total, 0.125 * total), c


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "cell"),
    [
        ("LSTM", "", 'x, w, r, b, "", h, c, p', lstm),
        ("GRU", "", 'x, w, r, b, "", h', gru),
        (
            "RNN",
            ', activations = ["LeakyRelu", "HardSigmoid"], activation_alpha = [0.125, 0.25]',
            'x, w, r, "", "", h',
            rnn,
        ),
    ],
)
def test_what_only_onnx_has(op, attributes, inputs, cell, device):
    model, x = onnx_layer(op, attributes, inputs), onnx_models.normal(5, 2, 3)
    y, last = onnx_models.compiled(model, device)(x)
    np.testing.assert_allclose(y, stepped(model, x, cell), rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(last, [y[-1, 0], y[0, 1]])
