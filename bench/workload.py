"""One thing to time: a PyTorch module, and what it is called with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ferrule.from_torch import import_module
from ferrule.net import Network

Shape = tuple[int, ...]


class NoResultError(Exception):
    """Ferrule failed or was wrong, so there is no time to report."""


@dataclass(frozen=True)
class Workload:
    name: str
    module: Callable[[], nn.Module]  # is pickled, and so no lambda; the module returns one tensor
    shapes: list[Shape]  # of the module's arguments
    error_bound: float  # on |output - reference| / |reference|
    dtype: torch.dtype = torch.float32
    channels_last: bool = False  # how the input and the output lie in memory
    weights_are_inputs: bool = False
    latency_bound: bool = False  # such a workload is also timed cold, and each element has a bound
    is_network: bool = False  # its compile is timed, and its bound is at least twice PyTorch's own error
    target: str | None = None  # by default, what suits the GPU
    flops: int = 0
    traffic: int = 0  # the bytes of the inputs, the filters and the output
    program: Path | None = None  # a dynamic model with no weights, to compile in place of the module
    sizes: Mapping[str, int] | None = None  # of that program's dimensions

    def make_module(self) -> nn.Module:
        """The module, on the CPU, with the same random weights each time."""
        torch.manual_seed(0)
        return self.module().eval().requires_grad_(False).to(self.dtype)

    def make_inputs(self, device: str, seed: int = 1) -> list[Tensor]:
        generator = torch.Generator(device).manual_seed(seed)
        drawn = [torch.randn(shape, generator=generator, device=device) for shape in self.shapes]
        return [x.to(self.dtype, memory_format=self._layout_of(x)) for x in drawn]

    def _layout_of(self, tensor: Tensor) -> torch.memory_format:
        return torch.channels_last if self.channels_last and tensor.ndim == 4 else torch.contiguous_format

    def as_declared(self, tensor: Tensor) -> Tensor:
        """One of the module's inputs or its output, with the dimensions in the order that Ferrule has."""
        return (
            tensor.movedim(1, -1) if self._layout_of(tensor) is torch.channels_last else tensor
        ).contiguous()

    def translate(self, module: nn.Module) -> Network:
        """What `ferrule.compile` hands to the compiler."""
        inputs = self.make_inputs("cpu")
        if self.weights_are_inputs:
            return import_module(_Stateless(module), (inputs, _weights(module))).network
        return import_module(module, inputs).network

    def arguments(self, module: nn.Module, inputs: list[Tensor]) -> list[Tensor]:
        """A tensor for each input of the translated network."""
        weights = _weights(module) if self.weights_are_inputs else {}
        return [*map(self.as_declared, inputs), *weights.values()]


class _Stateless(nn.Module):
    """Calls a module with weights that it is given."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.call = partial(torch.func.functional_call, module)

    def forward(self, inputs: list[Tensor], weights: dict[str, Tensor]) -> Any:
        return self.call(weights, tuple(inputs))


def _weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.state_dict().items() if tensor.is_floating_point()}
