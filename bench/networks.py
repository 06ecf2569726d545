"""Whole networks in PyTorch, and weights for them that make a check able to fail."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import ferrule


def conv_norm_mish(channels_in: int, channels_out: int) -> nn.Module:
    conv = nn.Conv1d(channels_in, channels_out, 5, padding=2)
    return nn.Sequential(conv, nn.GroupNorm(8, channels_out), nn.Mish())


class FilmResidual(nn.Module):
    """Two conv blocks; the condition scales and shifts the first one's channels."""

    def __init__(self, channels_in: int, channels_out: int, condition: int) -> None:
        super().__init__()
        self.first = conv_norm_mish(channels_in, channels_out)
        self.second = conv_norm_mish(channels_out, channels_out)
        self.film = nn.Linear(condition, 2 * channels_out)
        same = channels_in == channels_out
        self.skip = nn.Identity() if same else nn.Conv1d(channels_in, channels_out, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.film(F.mish(condition)).unsqueeze(-1).chunk(2, dim=1)
        y: Tensor = self.second(self.first(x) * scale + shift) + self.skip(x)
        return y


class PolicyUNet(nn.Module):
    """Diffusion Policy's noise predictor (Chi et al. 2023) at its Push-T vision size."""

    rates: Tensor

    def __init__(self, actions: int = 2, observation: int = 1028, width: int = 256) -> None:
        super().__init__()
        w1, w2, w4 = width, 2 * width, 4 * width
        self.register_buffer("rates", torch.exp(torch.arange(128) * (-math.log(10000) / 127)))
        self.time = nn.Sequential(nn.Linear(256, 1024), nn.Mish(), nn.Linear(1024, 256))
        widths = [(actions, w1), (w1, w2), (w2, w4), (w4, w4), (2 * w4, w2), (2 * w2, w1)]
        condition = 256 + observation
        self.stages = nn.ModuleList(
            nn.ModuleList([FilmResidual(a, b, condition), FilmResidual(b, b, condition)]) for a, b in widths
        )
        self.down = nn.ModuleList(nn.Conv1d(c, c, 3, 2, 1) for c in (w1, w2))
        self.up = nn.ModuleList(nn.ConvTranspose1d(c, c, 4, 2, 1) for c in (w2, w1))
        self.head = nn.Sequential(conv_norm_mish(w1, w1), nn.Conv1d(w1, actions, 1))

    @staticmethod
    def input_shapes(batch: int = 1, horizon: int = 16, actions: int = 2) -> list[tuple[int, ...]]:
        return [(batch, horizon, actions), (batch,), (batch, 1028)]

    def forward(self, sample: Tensor, step: Tensor, observation: Tensor) -> Tensor:
        angles = step[:, None].float() * self.rates.float()
        embedding = torch.cat([angles.sin(), angles.cos()], -1).to(sample.dtype)
        condition = torch.cat([self.time(embedding), observation], -1)

        def stage(index: int, x: Tensor) -> Tensor:
            for block in self.stages[index].children():
                x = block(x, condition)
            return x

        half = stage(1, self.down[0](stage(0, sample.transpose(1, 2))))
        quarter = stage(2, self.down[1](half))
        x = self.up[0](stage(4, torch.cat([stage(3, quarter), quarter], 1)))
        x = self.up[1](stage(5, torch.cat([x, half], 1)))
        noise: Tensor = self.head(x)
        return noise.transpose(1, 2)


class Looping(nn.Module):
    """A network with a `ferrule.loop`, which Inductor would take many minutes to compile unrolled."""

    parts: tuple[str, ...]  # the attributes that `forward` calls, for Inductor to compile once each
    is_unrolled = False

    def loop(self, count: int, body: Callable[[Any, Tensor], Tensor], x: Tensor) -> Tensor:
        if self.is_unrolled:
            for i in range(count):
                x = body(i, x)
        else:
            x = ferrule.loop(count, body, x)
        return x

    def compile_parts(self) -> None:
        self.is_unrolled = True
        for name in self.parts:
            setattr(self, name, torch.compile(getattr(self, name), dynamic=False))


class PolicySampler(Looping):
    """DDPM sampling with the squared-cosine schedule. `noise[t]` is the noise that step t adds."""

    parts = ("unet",)
    table: Tensor
    times: Tensor

    def __init__(self, steps: int = 100, width: int = 256) -> None:
        super().__init__()
        self.steps = steps
        self.unet = PolicyUNet(width=width)
        curve = torch.cos((torch.linspace(0, 1, steps + 1).double() + 0.008) / 1.008 * math.pi / 2) ** 2
        beta = (1 - curve[1:] / curve[:-1]).clamp(max=0.999)
        kept = torch.cumprod(1 - beta, 0)
        before = torch.cat([kept.new_ones(1), kept[:-1]])
        columns = [
            kept.rsqrt(),
            (1 / kept - 1).sqrt(),
            before.sqrt() * beta / (1 - kept),
            (1 - beta).sqrt() * (1 - before) / (1 - kept),
            (beta * (1 - before) / (1 - kept)).sqrt(),
        ]
        self.register_buffer("table", torch.stack(columns, 1).float())
        self.register_buffer("times", torch.arange(steps).float()[:, None])

    @staticmethod
    def input_shapes(steps: int = 100) -> list[tuple[int, ...]]:
        return [(1, 16, 2), (1, 1028), (steps, 1, 16, 2)]

    def forward(self, sample: Tensor, observation: Tensor, noise: Tensor) -> Tensor:
        def denoise(i: Tensor, sample: Tensor) -> Tensor:
            t = self.steps - 1 - i
            gain, damping, clean_share, sample_share, sigma = self.table[t]
            clean = (gain * sample - damping * self.unet(sample, self.times[t], observation)).clamp(-1, 1)
            following: Tensor = clean_share * clean + sample_share * sample + sigma * noise[t]
            return following

        return self.loop(self.steps, denoise, sample)


class Lstm(nn.Module):
    """Two layers. It gives the second one's output at every step."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, 2)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.lstm(x)[0]
        return outputs


def mlp(widths: Sequence[int] = (4096, 2048, 1024, 512, 256)) -> nn.Module:
    """Four linear layers, with ReLU and dropout between them."""
    layers: list[nn.Module] = []
    for (wide, narrow), rate in zip(itertools.pairwise(widths[:-1]), (0.2, 0.1, 0.1), strict=True):
        layers += [nn.Linear(wide, narrow), nn.ReLU(), nn.Dropout(rate)]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


def randomise_batch_norm(norm: nn.Module) -> nn.Module:
    """Draws its parameters and statistics, so that a kernel that ignored one would fail."""
    for name, tensor in norm.state_dict().items():
        if name == "running_var":
            tensor.uniform_(0.5, 2.0)
        elif tensor.is_floating_point():
            tensor.normal_()
    return norm


def calibrate(module: nn.Module, *inputs: Tensor) -> nn.Module:
    """Makes a freshly initialised network depend on its input and on every parameter.

    Parameters that start at one value are drawn at random, and batch norms take the statistics of `inputs`.
    """
    norms = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
    module.eval()
    with torch.no_grad():
        for parameter in module.parameters():
            if not parameter.any():
                parameter.normal_(std=0.1)
            elif parameter.numel() > 1 and parameter.min() == parameter.max():
                parameter.uniform_(0.5, 1.5)
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            module(*inputs)
    return module.eval()
