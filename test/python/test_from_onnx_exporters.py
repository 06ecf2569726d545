"""The ONNX importer, on what PyTorch's two exporters write."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from ferrule.from_onnx import import_model

pytestmark = [
    pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"]),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:Constant folding"),
]


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.BatchNorm2d(8),
            nn.ReLU6(),
            nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.Conv2d(8, 8, 3, padding=1, groups=8),
            nn.SiLU(),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Sequential(
            nn.PixelShuffle(2), nn.AvgPool2d(11, ceil_mode=True), nn.Flatten(), nn.Linear(8, 5)
        )

    def forward(self, x):
        x = self.stem(x)
        x = x * self.gate(x)
        return self.head(F.interpolate(x, scale_factor=2) + F.interpolate(x, size=(10, 10), mode="bilinear"))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 16)
        self.token = nn.Parameter(torch.zeros(1, 1, 16))
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)

    def forward(self, x):
        x = self.layer(torch.cat([self.token.expand(x.shape[0], -1, -1), self.embedding(x)], 1))
        return F.scaled_dot_product_attention(x[:, None], x[:, None], x[:, None], is_causal=True)[:, 0, -1]


class Signals(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Conv1d(4, 8, 5, padding=2), nn.GroupNorm(2, 8), nn.Mish())
        self.up = nn.ConvTranspose1d(4, 4, 4, 2, 1)

    def forward(self, x):
        scale, shift = self.block(x).chunk(2, dim=1)
        return self.up(scale * x + shift)


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(6, 5, batch_first=True)

    def forward(self, x):
        y = self.gru(self.lstm(x)[0])[0].clone()
        y[:, 1:, :2] = x[:, :-1, 2:]
        return y.topk(3).values


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return F.gelu(x) * self.gain


def seeded(kind, *arguments):
    torch.manual_seed(0)
    model = kind(*arguments).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def exported(model, x, dynamo, batch=None, opset=17):
    """With `batch`, the file leaves the first dimension open, and it is bound to that size."""
    options = {"opset_version": 18 if dynamo else opset, "input_names": ["x"], "verbose": False}
    if batch and dynamo:
        options["dynamic_shapes"] = ({0: "batch"},)
    elif batch:
        options["dynamic_axes"] = {"x": {0: "batch"}}
    torch.onnx.export(model, (x,), "model.onnx", dynamo=dynamo, **options)
    return ferrule.compile("model.onnx", device="sim", precision="strict", dims=batch and {"batch": batch})


def assert_matches(compiled, model, x):
    np.testing.assert_allclose(compiled(x.numpy()), model(x).detach().numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        (Images, lambda batch: torch.randn(batch, 3, 8, 8)),
        (Tokens, lambda batch: torch.randint(11, (batch, 6))),
        (Signals, lambda batch: torch.randn(batch, 4, 16)),
    ],
    ids=["images", "tokens", "signals"],
)
def test_a_model_with_an_open_batch_matches_pytorch(dynamo, kind, draw):
    model = seeded(kind)
    assert_matches(exported(model, draw(2), dynamo, batch=3), model, draw(3))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_recurrent_layers_and_an_assignment_match_pytorch(dynamo):
    model, x = seeded(Sequences), torch.randn(2, 3, 4)
    assert_matches(exported(model, x, dynamo), model, x)


def test_a_scalar_parameter_stays_a_weight_and_a_literal_does_not(dynamo):
    model, x = seeded(Scaled), torch.randn(8)
    compiled = exported(model, x, dynamo)
    assert [weight["name"] for weight in compiled.info()["weights"]] == ["gain"]
    model.gain.data += 1
    compiled.set_weights(model.state_dict())
    assert_matches(compiled, model, x)


def test_a_decomposed_group_norm_fuses_as_the_native_op_does(dynamo):
    model, x = seeded(Signals).block, torch.randn(2, 4, 16)
    native = ferrule.compile(model, (x,), device="sim", precision="strict")
    assert len(exported(model, x, dynamo).info()["launches"]) == len(native.info()["launches"])


def test_a_decomposed_layer_norm_and_gelu_fuse_as_the_native_ops_do(dynamo):
    layers = (
        nn.Linear(16, 32),
        nn.LayerNorm(32),
        nn.Linear(32, 32),
        nn.GELU(),
        nn.Linear(32, 8),
        nn.GELU("tanh"),
    )
    model, x = seeded(nn.Sequential, *layers), torch.randn(4, 16)
    native = ferrule.compile(model, (x,), device="sim", precision="strict")
    assert len(exported(model, x, dynamo, opset=13).info()["launches"]) == len(native.info()["launches"])


def test_ops_carry_the_names_of_layers(dynamo):
    exported(seeded(Signals), torch.randn(1, 4, 16), dynamo)
    lines = import_model("model.onnx").network.text.splitlines()
    assert "block.0/" in next(line for line in lines if "net.conv" in line)


@pytest.mark.parametrize("mode", ["nearest", "bicubic"])
def test_scales_that_f32_cannot_hold_resize_as_in_pytorch(dynamo, mode):
    model, x = seeded(nn.Upsample, None, (0.7, 1.2), mode), torch.randn(1, 1, 10, 15)
    assert_matches(exported(model, x, dynamo), model, x)
