"""One thing to time: a PyTorch module, and the same model in MLIR."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]


class NoResultError(Exception):
    """Ferrule failed or was wrong, so there is no time to report."""


@dataclass(frozen=True)
class Workload:
    name: str
    module: Callable[[], nn.Module]
    mlir: str  # names its weights as the module's state dict does, and has one output, `y`
    shapes: dict[str, Shape]  # of the inputs, as the module sees them and in the order of its arguments
    error_bound: float  # on |output - reference| / |reference|
    dtype: torch.dtype = torch.float32
    channels_last: bool = False  # how the input and the output lie in memory
    weights_are_inputs: bool = False
    latency_bound: bool = False  # such a workload is also timed cold, and each element has a bound
    flops: int = 0
    traffic: int = 0  # the bytes of the inputs, the filters and the output

    def make_module(self) -> nn.Module:
        """The module, on the CPU, with the same random weights each time."""
        torch.manual_seed(0)
        return self.module().eval().requires_grad_(False).to(self.dtype)

    def make_inputs(self, device: str) -> list[Tensor]:
        generator = torch.Generator(device).manual_seed(1)
        return [
            torch.randn(shape, generator=generator, device=device).to(self.dtype, memory_format=self.layout)
            for shape in self.shapes.values()
        ]

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def as_declared(self, tensor: Tensor) -> Tensor:
        """One of the module's inputs or its output, with the dimensions in the MLIR's order."""
        return (tensor.movedim(1, -1) if self.channels_last else tensor).contiguous()

    def weights(self, module: nn.Module) -> dict[str, Tensor]:
        """What Ferrule is given when it compiles."""
        return {} if self.weights_are_inputs else _parameters(module)

    def arguments(self, module: nn.Module, inputs: list[Tensor]) -> dict[str, Tensor]:
        """What Ferrule is given when it runs."""
        named = dict(zip(self.shapes, map(self.as_declared, inputs), strict=True))
        return named | (_parameters(module) if self.weights_are_inputs else {})


def _parameters(module: nn.Module) -> dict[str, Tensor]:
    state = module.state_dict()
    return {name: tensor.contiguous() for name, tensor in state.items() if tensor.is_floating_point()}
