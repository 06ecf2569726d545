"""A large sum of two products is one product."""

import copy

import pytest
import torch
from torch import nn

from harness.modules import Holder, compiled

pytestmark = pytest.mark.usefixtures("seeded_inference")

MERGED = "this sum of two products becomes one product"
CHANNELS, WIDTH = 16, 512


def branch(stride=1, gain=1.0):
    norm = nn.BatchNorm2d(WIDTH)
    norm.weight.copy_(torch.randn(WIDTH) * gain)
    norm.bias.normal_()
    norm.running_mean.normal_(std=0.1 / gain)
    return nn.Sequential(nn.Conv2d(CHANNELS, WIDTH, 1, stride, bias=False), norm)


def block(stride):
    def forward(self, x):
        x = self.first(x).relu()
        return (self.last(self.middle(x).relu()) + self.shortcut(x)).relu()

    first, middle = nn.Conv2d(8, CHANNELS, 1), nn.Conv2d(CHANNELS, CHANNELS, 3, stride, 1)
    return Holder(forward, first=first, middle=middle, last=branch(), shortcut=branch(stride))


def checked(model, inputs, device, bound, **options):
    """Holds each channel to the bound."""
    result = compiled(model, *inputs, device=device, **options)
    exact = copy.deepcopy(model).double()(*(x.double() for x in inputs))
    errors = (result(*inputs) - exact).transpose(0, 1).flatten(1).norm(dim=1)
    assert (errors <= bound * exact.transpose(0, 1).flatten(1).norm(dim=1).clamp(min=10)).all()
    return result


@pytest.mark.parametrize(
    ("dtype", "stride", "layout", "bound", "launches"),
    [
        (torch.float16, 1, torch.channels_last, 4e-3, 3),
        (torch.bfloat16, 2, torch.channels_last, 3e-2, 4),
        (torch.float32, 1, torch.contiguous_format, 1e-5, 3),
    ],
)
def test_a_shortcut_joins_the_last_convolution(dtype, stride, layout, bound, launches, device):
    x = torch.randn(1, 8, 64 * stride, 65 * stride).to(dtype, memory_format=layout)
    result = checked(block(stride).to(dtype), [x], device, bound, precision="strict")
    assert MERGED in result.explain()
    assert len(result.info()["launches"]) == launches


def test_gains_far_apart_keep_their_digits(device):
    """Scaled as they are, some weights would overflow f16. Scaled to a peak of 1, others would vanish."""
    model = Holder(lambda self, x, y: self.a(x) + self.b(y), a=branch(gain=1e4), b=branch(gain=1e-3))
    model.a[0].weight.mul_(40)
    model.a[1].running_mean.zero_()
    model.b[1].running_mean.zero_()
    model.a[1].weight[:2] = model.b[1].weight[1:3] = 0
    inputs = [torch.randn(1, CHANNELS, 64, 64).mul(scale).half() for scale in (1e-4, 1e4)]
    assert MERGED in checked(model.half(), inputs, device, 2e-3).explain()


def adapted(forward):
    layers = {"base": (CHANNELS, WIDTH), "down": (CHANNELS, 8), "up": (8, WIDTH)}
    return Holder(forward, **{name: nn.Linear(*sizes, bias=name == "base") for name, sizes in layers.items()})


def test_a_low_rank_adapter_joins_its_layer_and_takes_new_weights(device):
    model = adapted(lambda self, x: self.base(x) + self.up(self.down(x)) * 2).half()
    x = torch.randn(4100, CHANNELS).half()
    result = checked(model, [x], device, 2e-3)
    assert MERGED in result.explain()
    model.up.weight.mul_(-300)
    result.set_weights(model.state_dict())
    exact = model.double()(x.double())
    assert (result(x) - exact).norm() < 2e-3 * exact.norm()


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: (y := self.base(x)) * (y + self.up(self.down(x))),
        lambda self, x: self.base(x) + self.up(self.down(x)) * x[:, :1],
        lambda self, x: self.base(x) + self.up(self.down(x)) * torch.linspace(0, 1, len(x))[:, None],
        lambda self, x: self.base(x) + self.up(self.down(x)).half().float(),
        lambda self, x: self.base(x) + self.up(self.down(x[:1])),
    ],
    ids=["read_twice", "gain_of_the_input", "gain_of_a_row", "rounded", "broadcast"],
)
def test_other_sums_stay(forward):
    model = compiled(adapted(forward), torch.randn(2100, CHANNELS), device="sim")
    assert MERGED not in model.explain()
