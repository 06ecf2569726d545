"""Builds each kind of workload at any size, in PyTorch and in MLIR."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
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
