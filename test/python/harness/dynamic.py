"""Models with dynamic shapes, and what they are judged by."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import ferrule
from accuracy import NETWORK_BOUNDS, relative_error
from models import Function

BATCH, LENGTH = Dim("b", max=6), Dim("t", max=24)


def compile_dynamic(model, examples, axes, device="sim", **options):
    """`model` may be a function, and `axes` has an entry for each example."""
    if not isinstance(model, nn.Module):
        model, axes = Function(model), (tuple(axes),)
    options = {"precision": "strict"} | options
    return ferrule.compile(model, tuple(examples), dynamic_shapes=axes, device=device, **options)


def ranges_of(compiled):
    return {each["name"]: (each["least"], each["most"]) for each in compiled.info().get("dims", ())}


@torch.no_grad()
def assert_same(compiled, model, *inputs):
    found, expected = compiled(*inputs), model(*inputs)
    assert found.shape == expected.shape
    assert relative_error(found, expected) <= NETWORK_BOUNDS["strict"]


def conv_net():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3, groups=8), nn.GroupNorm(2, 8), nn.Mish(), nn.Conv2d(8, 16, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 5)).eval()


class Encoder(nn.Module):
    """With a table of positions that is as long as the longest input."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(torch.randn(1, LENGTH.max, 16))
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, x):
        return self.layer(x + self.positions[:, : x.shape[1]]).mean(1)


class Decoder(nn.Module):
    """With positions and a causal mask that are computed from the length."""

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(16, 48)

    def forward(self, x):
        x = x + torch.arange(x.shape[1])[:, None] / 8
        q, k, v = self.project(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


class Sampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.step, self.gains = nn.Linear(16, 16), nn.Parameter(torch.rand(3, 16))

    def forward(self, x):
        def step(i, total, y):
            return total + y, torch.tanh(self.step(y)) * self.gains[i] + x

        return ferrule.loop(3, step, torch.zeros_like(x), x)[0]
