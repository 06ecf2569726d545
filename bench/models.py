"""Builds each kind of workload at any size, in PyTorch and in MLIR."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from locations import EXAMPLES
from workload import Shape, Workload

# Bounds on the error of one fused op. An f32 contraction may use TF32.
F32_BOUND = 1e-5
CONTRACTION_BOUNDS = {torch.float32: 1e-3, torch.float16: 2e-3, torch.bfloat16: 1e-2}

TYPE_NAMES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def _conv_norm_mish(channels_in: int, channels_out: int) -> nn.Module:
    conv = nn.Conv1d(channels_in, channels_out, 5, padding=2)
    return nn.Sequential(conv, nn.GroupNorm(8, channels_out), nn.Mish())


class FilmResidual(nn.Module):
    """Two conv blocks; the condition scales and shifts the first one's channels."""

    def __init__(self, channels_in: int, channels_out: int, condition: int) -> None:
        super().__init__()
        self.first = _conv_norm_mish(channels_in, channels_out)
        self.second = _conv_norm_mish(channels_out, channels_out)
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
        self.head = nn.Sequential(_conv_norm_mish(w1, w1), nn.Conv1d(w1, actions, 1))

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
            elif (parameter == 1).all():
                parameter.uniform_(0.5, 1.5)
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            module(*inputs)
    return module.eval()


def tensor_type(shape: Shape, dtype: torch.dtype) -> str:
    return f"tensor<{'x'.join([*map(str, shape), TYPE_NAMES[dtype]])}>"


def example(name: str) -> str:
    return (EXAMPLES / f"{name}.mlir").read_text()


def from_example(workload: Workload, name: str) -> Workload:
    """The workload with an example, which must be the same model, in place of its generated MLIR."""
    return replace(workload, mlir=example(name))


def add_one() -> Workload:
    def module() -> nn.Module:
        return Function(lambda x: x + 1)

    return Workload("add_one", module, example("add_one"), {"x": (32,)}, F32_BOUND, latency_bound=True)


def conv_block(batch: int, channels: int, filters: int, length: int, name: str = "") -> Workload:
    """Conv1d, GroupNorm and Mish."""

    def module() -> nn.Module:
        norm = nn.GroupNorm(8, filters)
        # At their defaults, 1 and 0, the check would pass a kernel that ignored them.
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.normal_(norm.bias)
        conv = nn.Conv1d(channels, filters, 5, padding=2)
        return nn.Sequential(OrderedDict(conv=conv, norm=norm, mish=nn.Mish()))

    mlir = f"""
        !x = tensor<{batch}x{channels}x{length}xf32>
        !y = tensor<{batch}x{filters}x{length}xf32>
        !filters = tensor<{filters}x{channels}x5xf32>
        !channels = tensor<{filters}xf32>
        func.func @conv_block(%x: !x {{net.name = "x"}}) -> (!y {{net.name = "y"}}) {{
          %weight = net.weight "conv.weight" : !filters
          %bias = net.weight "conv.bias" : !channels
          %scale = net.weight "norm.weight" : !channels
          %shift = net.weight "norm.bias" : !channels
          %conv = net.conv %x, %weight, %bias padding [2] : (!x, !filters, !channels) -> !y
          %norm = net.group_norm %conv groups 8 scale %scale shift %shift : (!y, !channels, !channels) -> !y
          %y = net.mish %norm : !y
          return %y : !y
        }}"""
    name = name or f"conv_block/{batch}x{channels}x{length}-{filters}"
    shapes: dict[str, Shape] = {"x": (batch, channels, length)}
    return Workload(name, module, mlir, shapes, CONTRACTION_BOUNDS[torch.float32], latency_bound=True)


def matmul(name: str, batch: Shape, m: int, n: int, k: int, dtype: torch.dtype) -> Workload:
    """The product of two inputs."""
    a, b, y = (*batch, m, k), (*batch, k, n), (*batch, m, n)
    mlir = f"""
        !a = {tensor_type(a, dtype)}
        !b = {tensor_type(b, dtype)}
        !y = {tensor_type(y, dtype)}
        func.func @matmul(%a: !a {{net.name = "a"}}, %b: !b {{net.name = "b"}}) -> (!y {{net.name = "y"}}) {{
          %y = net.matmul %a, %b : (!a, !b) -> !y
          return %y : !y
        }}"""
    return Workload(
        name,
        lambda: Function(torch.matmul),
        mlir,
        {"a": a, "b": b},
        CONTRACTION_BOUNDS[dtype],
        dtype,
        flops=2 * math.prod(y) * k,
        traffic=sum(map(math.prod, (a, b, y))) * dtype.itemsize,
    )


@dataclass(frozen=True)
class Layer:
    """A convolution of square images with square filters."""

    side: int
    channels: int
    window: int
    filters: int
    stride: int
    padding: int = 0
    groups: int = 1
    batch: int = 32

    @property
    def input_shape(self) -> Shape:
        return (self.batch, self.channels, self.side, self.side)

    @property
    def filter_shape(self) -> Shape:
        return (self.filters, self.channels // self.groups, self.window, self.window)

    @property
    def output_shape(self) -> Shape:
        side = (self.side + 2 * self.padding - self.window) // self.stride + 1
        return (self.batch, self.filters, side, side)

    def __str__(self) -> str:
        stride = f"/{self.stride}" if self.stride > 1 else ""
        return f"{self.side}², {self.channels}→{self.filters}, {self.window}×{self.window}{stride}"


def conv(
    name: str,
    layer: Layer,
    fusion: str,
    dtype: torch.dtype = torch.float32,
    *,
    channels_last: bool = False,
    weights_are_inputs: bool = False,
) -> Workload:
    """Conv2d, followed by those of `bias`, `bn` and `relu` that `fusion` names."""
    shapes = (layer.input_shape, layer.filter_shape, layer.output_shape)
    return Workload(
        name,
        lambda: _conv_module(layer, fusion),
        _conv_mlir(layer, fusion, dtype, channels_last, weights_are_inputs),
        {"x": layer.input_shape},
        CONTRACTION_BOUNDS[dtype],
        dtype,
        channels_last,
        weights_are_inputs,
        flops=2 * math.prod(layer.output_shape) * math.prod(layer.filter_shape[1:]),
        traffic=sum(map(math.prod, shapes)) * dtype.itemsize,
    )


def _conv_module(layer: Layer, fusion: str) -> nn.Module:
    geometry = (layer.channels, layer.filters, layer.window, layer.stride, layer.padding)
    module = nn.Sequential()
    module.add_module("conv", nn.Conv2d(*geometry, groups=layer.groups, bias="bias" in fusion))
    if "bn" in fusion:
        norm = nn.BatchNorm2d(layer.filters)
        for name, tensor in norm.state_dict().items():
            if name == "running_var":
                tensor.uniform_(0.5, 2.0)
            elif tensor.is_floating_point():
                tensor.normal_()
        module.add_module("norm", norm)
    if "relu" in fusion:
        module.add_module("relu", nn.ReLU())
    return module


def _conv_mlir(
    layer: Layer, fusion: str, dtype: torch.dtype, channels_last: bool, weights_are_inputs: bool
) -> str:
    arguments, lines = ['%x: !x {net.name = "x"}'], []
    layout = " channels_last" if channels_last else ""

    def images(shape: Shape) -> str:
        return tensor_type((shape[0], *shape[2:], shape[1]) if channels_last else shape, dtype)

    def parameter(name: str, kind: str = "!channels") -> str:
        if weights_are_inputs:
            arguments.append(f'%{name}: {kind} {{net.name = "{name}"}}')
        else:
            lines.append(f'%{name} = net.weight "{name}" : {kind}')
        return f"%{name}"

    operands, types = f"%x, {parameter('conv.weight', '!filters')}", "!x, !filters"
    if "bias" in fusion:
        operands, types = f"{operands}, {parameter('conv.bias')}", f"{types}, !channels"
    clauses = f"stride {[layer.stride] * 2} padding {[layer.padding] * 2}{layout} groups {layer.groups}"
    lines.append(f"%conv = net.conv {operands} {clauses} : ({types}) -> !y")
    result = "%conv"
    if "bn" in fusion:
        names = {"mean": "running_mean", "variance": "running_var", "scale": "weight", "shift": "bias"}
        clauses = " ".join(f"{clause} {parameter(f'norm.{name}')}" for clause, name in names.items())
        lines.append(f"%norm = net.batch_norm {result} {clauses}{layout} : (!y{', !channels' * 4}) -> !y")
        result = "%norm"
    if "relu" in fusion:
        lines.append(f"%relu = net.relu {result} : !y")
        result = "%relu"
    return "\n".join(
        [
            f"!x = {images(layer.input_shape)}",
            f"!y = {images(layer.output_shape)}",
            f"!filters = {tensor_type(layer.filter_shape, dtype)}",
            f"!channels = {tensor_type((layer.filters,), dtype)}",
            f'func.func @conv({", ".join(arguments)}) -> (!y {{net.name = "y"}}) {{',
            *lines,
            f"return {result} : !y",
            "}",
        ]
    )
