"""What is timed: each workload as a PyTorch module and as MLIR, with the bar that it must meet."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

REPOSITORY = Path(__file__).resolve().parents[1]

# Bounds on |output - reference| / |reference| for one fused op.
F32_BOUND = 1e-5
TF32_BOUND = 1e-3


@dataclass(frozen=True)
class AtMost:
    """A bar in microseconds per replay, on an H100."""

    us: float

    def is_met(self, ferrule_us: float, _torch_us: float) -> bool:
        return ferrule_us <= self.us

    def __str__(self) -> str:
        return f"≤ {self.us} µs"


@dataclass(frozen=True)
class Faster:
    """A bar relative to PyTorch's CUDA graph."""

    times: float

    def is_met(self, ferrule_us: float, torch_us: float) -> bool:
        return torch_us >= self.times * ferrule_us

    def __str__(self) -> str:
        return f"≥ {self.times}×"


Bar = AtMost | Faster


@dataclass(frozen=True)
class Workload:
    name: str
    module: Callable[[], nn.Module]
    mlir: str  # names its weights as the module's state dict does, and has one output, `y`
    shapes: dict[str, tuple[int, ...]]  # of the inputs, in the order of the module's arguments
    error_bound: float
    bar: Bar

    def instantiate(self) -> tuple[nn.Module, dict[str, Tensor]]:
        """The module and its inputs, on the CPU, with the same random values each time."""
        torch.manual_seed(0)
        module = self.module().eval().requires_grad_(False)
        return module, {name: torch.randn(shape) for name, shape in self.shapes.items()}


class AddOne(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + 1


def example(name: str) -> str:
    return (REPOSITORY / "examples" / f"{name}.mlir").read_text()


def conv_block(batch: int, channels: int, filters: int, length: int, bar: Bar, name: str = "") -> Workload:
    """Conv1d, GroupNorm and Mish. With a name, the MLIR is that example's."""

    def module() -> nn.Module:
        norm = nn.GroupNorm(8, filters)
        # At their defaults, 1 and 0, the check would pass a kernel that ignored them.
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.normal_(norm.bias)
        conv = nn.Conv1d(channels, filters, 5, padding=2)
        return nn.Sequential(OrderedDict(conv=conv, norm=norm, mish=nn.Mish()))

    generated = f"""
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
    label = name or f"conv_block/{batch}x{channels}x{length}-{filters}"
    mlir = example(name) if name else generated
    return Workload(label, module, mlir, {"x": (batch, channels, length)}, TF32_BOUND, bar)


WORKLOADS = [
    Workload("add_one", AddOne, example("add_one"), {"x": (32,)}, F32_BOUND, AtMost(2.1)),
    conv_block(1, 1024, 1024, 4, AtMost(8.5), name="conv1d_block"),
    conv_block(1, 256, 256, 16, Faster(2.5)),
    conv_block(1, 512, 512, 8, Faster(2.5)),
    conv_block(1, 2048, 512, 4, Faster(2.5)),
    conv_block(1, 2, 256, 16, Faster(2.5)),
    conv_block(2, 384, 768, 6, Faster(2.5)),
]
