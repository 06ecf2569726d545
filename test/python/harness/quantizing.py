"""Small float models, and what they must compute once they are quantised."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from accuracy import relative_error
from fake_quantization import FakeQuantization
from networks import calibrate

SCHEMES = ("w8", "w4", "int8", "fp8")


def mlp(*widths):
    layers = [each for pair in pairwise(widths) for each in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1]).eval()


class Residual(nn.Module):
    def __init__(self, channels, filters, stride=1):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(channels, filters, 3, stride, 1), nn.BatchNorm2d(filters)
        self.conv2, self.norm2 = nn.Conv2d(filters, filters, 1), nn.BatchNorm2d(filters)
        self.skip = nn.Conv2d(channels, filters, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x))))) + self.skip(x))


def conv_net():
    """For images of 8 by 8."""
    stem = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU()]
    body = [Residual(32, 32), nn.MaxPool2d(3, 2, 1), Residual(32, 64, 2)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 24)]
    return calibrate(nn.Sequential(*stem, *body, *head), torch.randn(8, 3, 8, 8))


class Transformer(nn.Module):
    def __init__(self, width=128):
        super().__init__()
        self.norm, self.qkv, self.out = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, x):
        heads = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


@torch.no_grad()
def assert_quantized(output, model, scheme, *inputs):
    """Its error is of the order of plain fake quantisation's: neither much larger, nor that of floats."""
    expected = model(*inputs)
    with FakeQuantization(scheme):
        usual = relative_error(model(*inputs), expected)
    assert usual / 20 < relative_error(torch.as_tensor(output), expected) < 2 * usual


def on_reference(compiled):
    """It computes the quantised model's ops as they are written, in float64."""
    compiled.save("reference.ferrule")
    return ferrule.load("reference.ferrule", "reference")


def names_in(compiled):
    return {layer.name for layer in compiled.quantization_report()}
