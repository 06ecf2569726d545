"""Builds each kind of workload at any size."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from accuracy import NETWORK_BOUNDS
from locations import EXAMPLES
from networks import Lstm, PolicySampler, PolicyUNet, calibrate, conv_norm_mish, mlp, randomise_batch_norm
from training import TrainingWorkload
from workload import Shape, Workload

# Bounds on the error of one fused op. An f32 contraction may use TF32.
F32_BOUND = 1e-5
CONTRACTION_BOUNDS = {torch.float32: 1e-3, torch.float16: 2e-3, torch.bfloat16: 1e-2}

CALIBRATION_BATCH = 8


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def add_one() -> Workload:
    module = partial(Function, partial(torch.add, other=1))
    return Workload("add_one", module, [(32,)], F32_BOUND, latency_bound=True)


def conv_block(batch: int, channels: int, filters: int, length: int, name: str = "") -> Workload:
    """Conv1d, GroupNorm and Mish."""
    return Workload(
        name or f"conv_block/{batch}x{channels}x{length}-{filters}",
        partial(_conv_block_module, channels, filters),
        [(batch, channels, length)],
        CONTRACTION_BOUNDS[torch.float32],
        latency_bound=True,
    )


def _conv_block_module(channels: int, filters: int) -> nn.Module:
    return calibrate(conv_norm_mish(channels, filters))


def matmul(name: str, batch: Shape, m: int, n: int, k: int, dtype: torch.dtype) -> Workload:
    """The product of two inputs."""
    a, b, y = (*batch, m, k), (*batch, k, n), (*batch, m, n)
    return Workload(
        name,
        partial(Function, torch.matmul),
        [a, b],
        CONTRACTION_BOUNDS[dtype],
        dtype,
        flops=2 * math.prod(y) * k,
        traffic=sum(map(math.prod, (a, b, y))) * dtype.itemsize,
    )


def dynamic_matmul(name: str, b: int, m: int, n: int, k: int) -> Workload:
    """The same product in f16, from a program that is compiled without knowing these sizes."""
    sizes = {"b": b, "m": m, "n": n, "k": k}
    return replace(
        matmul(name, (b,), m, n, k, torch.float16), program=EXAMPLES / "batched_matmul.mlir", sizes=sizes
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
        partial(_conv_module, layer, fusion),
        [layer.input_shape],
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
        module.add_module("norm", randomise_batch_norm(nn.BatchNorm2d(layer.filters)))
    if "relu" in fusion:
        module.add_module("relu", nn.ReLU())
    return module


def policy_unet(
    name: str,
    dtype: torch.dtype = torch.float32,
    *,
    batch: int = 1,
    horizon: int = 16,
    actions: int = 2,
    width: int = 256,
) -> Workload:
    shapes = PolicyUNet.input_shapes(batch, horizon, actions)
    return network(name, partial(PolicyUNet, actions, width=width), shapes, dtype)


def policy_sampler(name: str, steps: int = 100, width: int = 256) -> Workload:
    return network(
        name, partial(PolicySampler, steps, width), PolicySampler.input_shapes(steps), torch.float32
    )


def lstm(steps: int, inputs: int = 256, hidden: int = 512) -> Workload:
    module = partial(Lstm, inputs, hidden)
    return network(f"decode/lstm_{steps}_steps", module, [(steps, 1, inputs)], torch.float16)


def mlp_training(
    name: str, batch: int = 640, widths: Shape = (4096, 2048, 1024, 512, 256)
) -> TrainingWorkload:
    shapes: list[Shape] = [(batch, widths[0]), (batch, widths[-1])]
    return TrainingWorkload(name, partial(mlp, widths), shapes, NETWORK_BOUNDS["tf32"], is_network=True)


def policy_unet_training(name: str, batch: int = 64, width: int = 256) -> TrainingWorkload:
    """Its rate is small, so that the timed steps do not diverge."""
    forward = policy_unet(name, batch=batch, width=width)
    shapes = [*forward.shapes, forward.shapes[0]]
    return TrainingWorkload(name, forward.module, shapes, forward.error_bound, is_network=True, rate=0.01)


def classifier(model: str, batch: int, side: int = 224, library: str = "torchvision") -> Workload:
    """One of torchvision's or timm's, in f16 and channels last."""
    shapes: list[Shape] = [(batch, 3, side, side)]
    workload = network(f"{model}/b{batch}", partial(library_model, library, model), shapes, torch.float16)
    return replace(workload, channels_last=True)


def library_model(library: str, name: str, **options: Any) -> nn.Module:
    # Only these workloads need the library.
    package = importlib.import_module(library)
    create = package.create_model if library == "timm" else package.models.get_model
    module: nn.Module = create(name, **options)
    return module


def network(name: str, build: Callable[[], nn.Module], shapes: list[Shape], dtype: torch.dtype) -> Workload:
    """Its weights are calibrated."""
    bound = NETWORK_BOUNDS[{torch.float32: "tf32", torch.float16: "f16"}[dtype]]
    return Workload(name, partial(_calibrated, build, shapes), shapes, bound, dtype, is_network=True)


def _calibrated(build: Callable[[], nn.Module], shapes: list[Shape]) -> nn.Module:
    return calibrate(build(), *(torch.randn(CALIBRATION_BATCH, *shape[1:]) for shape in shapes))
