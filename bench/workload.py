"""One thing to time: a PyTorch module, and what it is called with."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim

from ferrule.from_torch import import_family, import_module
from ferrule.net import Network

Shape = tuple[int, ...]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class NoResultError(Exception):
    """Ferrule failed or was wrong, so there is no time to report."""

    @property
    def summary(self) -> str:
        """The line that names the cause: a traceback's last, or else the first."""
        lines = str(self).splitlines() or [""]
        return lines[-1 if lines[0].startswith("Traceback") else 0]


class Range(NamedTuple):
    name: str
    least: int
    most: int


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
    is_network: bool = False  # Inductor is a peer too, and its bound is at least twice PyTorch's own error
    is_heavy: bool = False  # the default run leaves it out, and its weights are drawn on the GPU
    has_peers: bool = True  # PyTorch is timed too
    copies_from_host: bool = False  # as it runs in eager PyTorch, which no CUDA graph can then hold
    compile_is_timed: bool = False
    precision: str = "tf32"  # Ferrule's; under "auto", PyTorch's matrix products do not use TF32 either
    integers: Mapping[int, range] = field(default_factory=dict)  # by position, inputs that are not floats
    target: str | None = None  # by default, what suits the GPU
    flops: int = 0
    traffic: int = 0  # the bytes of the inputs, the filters and the output
    program: Path | None = None  # a dynamic model with no weights, to compile in place of the module
    ranges: Mapping[int, Range] = field(default_factory=dict)  # by axis, what may vary in every input
    sizes: Mapping[str, int] | None = None  # of the dimensions of the program or the ranges
    compiled_as: "Workload | None" = None  # the same dynamic network at other sizes, whose artifact it runs

    def make_module(self, device: str = "cpu") -> nn.Module:
        """The module, with the same random weights each time on one machine."""
        torch.manual_seed(0)
        with torch.device("cuda" if self.is_heavy and torch.cuda.is_available() else "cpu"):
            module = self.module()
        module.eval().requires_grad_(False).to(self.dtype).to(device)
        torch.cuda.empty_cache()  # Other processes need the room.
        return module

    def make_inputs(self, device: str, seed: int = 1) -> list[Tensor]:
        generator = torch.Generator(device).manual_seed(seed)

        def draw(position: int, shape: Shape) -> Tensor:
            if span := self.integers.get(position):
                return torch.randint(span.start, span.stop, shape, generator=generator, device=device)
            x = torch.randn(shape, generator=generator, device=device)
            return x.to(self.dtype, memory_format=self.layout_of(shape))

        return [draw(position, shape) for position, shape in enumerate(self.shapes)]

    def layout_of(self, shape: Shape) -> torch.memory_format:
        """With one channel or one position, the two layouts are the same."""
        if self.channels_last and len(shape) in _CHANNELS_LAST and min(shape[1], math.prod(shape[2:])) > 1:
            return _CHANNELS_LAST[len(shape)]
        return torch.contiguous_format

    def as_declared(self, tensor: Tensor) -> Tensor:
        """One of the module's inputs or its output, with the dimensions in the order that Ferrule has."""
        is_plain = self.layout_of(tensor.shape) is torch.contiguous_format
        return (tensor if is_plain else tensor.movedim(1, -1)).contiguous()

    def translate(self, module: nn.Module) -> Network:
        """What `ferrule.compile` hands to the compiler."""
        inputs = self.make_inputs("cpu")
        with contextlib.ExitStack() as stack:
            if self.channels_last:  # Some of PyTorch's ops drop the layout, and the output must have it.
                stack.enter_context(module.register_forward_hook(lambda _m, _x, y: self.as_declared(y)))
            if self.weights_are_inputs:
                return import_module(_Stateless(module), (inputs, _weights(module))).network
            axes = {axis: Dim(name, min=least, max=most) for axis, (name, least, most) in self.ranges.items()}
            if axes and (family := import_family(module, tuple(inputs), (axes,) * len(inputs))):
                return family.translate({}).network
            return import_module(module, inputs).network

    def arguments(self, module: nn.Module, inputs: list[Tensor]) -> list[Tensor]:
        """A tensor for each input of the translated network."""
        weights = _weights(module) if self.weights_are_inputs else {}
        return [*map(self.as_declared, inputs), *weights.values()]


def joined(outputs: Sequence[Tensor]) -> Tensor:
    """Several outputs are checked as one vector."""
    return outputs[0] if len(outputs) == 1 else torch.cat([each.flatten() for each in outputs])


class _Stateless(nn.Module):
    """Calls a module with weights that it is given."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.call = partial(torch.func.functional_call, module)

    def forward(self, inputs: list[Tensor], weights: dict[str, Tensor]) -> Any:
        return self.call(weights, tuple(inputs))


def _weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.state_dict().items() if tensor.is_floating_point()}
