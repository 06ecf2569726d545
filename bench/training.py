"""A training step as a workload, and what PyTorch makes of its first step."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from accuracy import network_bound, relative_error, without_cudnn
from ferrule.net import Network
from ferrule.training.importer import import_step
from philox import uniform
from workload import NoResultError, Workload


@dataclass(frozen=True)
class Outcome:
    """Of one step."""

    loss: Tensor
    change: Tensor  # of every parameter, in one float64 vector

    @classmethod
    def of(cls, loss: Tensor, before: nn.Module, after: Mapping[str, Tensor]) -> "Outcome":
        changes = [after[name].to(x.device).double() - x.double() for name, x in before.named_parameters()]
        return cls(loss.detach(), torch.cat([change.detach().flatten() for change in changes]))


@dataclass(frozen=True)
class TrainingWorkload(Workload):
    """The last shape is the target's. A run is the MSE loss, the backward pass and an SGD update."""

    rate: float = 0.1

    def make_module(self) -> nn.Module:
        return super().make_module().train().requires_grad_()

    def translate(self, module: nn.Module) -> Network:
        optimizer = torch.optim.SGD(module.parameters(), self.rate)
        inputs = [torch.empty(shape) for shape in self.shapes]
        return import_step(module, F.mse_loss, optimizer, inputs).imported.network

    def eager_step(self, module: nn.Module, inputs: Sequence[Tensor]) -> Callable[[], Tensor]:
        optimizer = torch.optim.SGD(module.parameters(), self.rate, fused=inputs[0].is_cuda)

        def step() -> Tensor:
            optimizer.zero_grad()
            loss = F.mse_loss(module(*inputs[:-1]), inputs[-1])
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    def check_first_step(
        self, ours: Outcome, module: nn.Module, inputs: Sequence[Tensor], seed: int
    ) -> tuple[float, float]:
        """The error and its bound, which depends on PyTorch's own error with its present settings."""
        with without_cudnn():
            exact = self._first_step(module, inputs, torch.float64, seed)
        theirs = self._first_step(module, inputs, torch.float32, seed)
        if not (error := relative_error(ours.loss, exact.loss)) <= self.error_bound:
            raise NoResultError(f"the loss's error {error:.1e} exceeds {self.error_bound:.1e}")
        bound = network_bound(self.error_bound, theirs.change, exact.change)
        if not (error := relative_error(ours.change, exact.change)) <= bound:
            raise NoResultError(f"the update's error {error:.1e} exceeds {bound:.1e}")
        return error, bound

    def _first_step(
        self, module: nn.Module, inputs: Sequence[Tensor], dtype: torch.dtype, seed: int
    ) -> Outcome:
        trained = copy.deepcopy(module).to(dtype)
        with FerruleMasks(seed, step=0):
            loss = self.eager_step(trained, [x.to(dtype) for x in inputs])()
        return Outcome.of(loss, module, trained.state_dict())


class FerruleMasks(TorchFunctionMode):
    """Gives PyTorch's dropout the masks that one step of Ferrule's is defined to draw."""

    def __init__(self, seed: int, step: int) -> None:
        super().__init__()
        self._seed, self._step, self._streams = seed, step, itertools.count()

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not F.dropout or not (kwargs["training"] and kwargs["p"]):
            return function(*args, **(kwargs or {}))
        x, rate = args[0], kwargs["p"]
        kept = uniform(x.shape, self._seed, self._step, next(self._streams)) >= rate
        return x * kept.to(x.device) / (1 - rate)
