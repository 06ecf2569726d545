"""A training step as a workload, and what PyTorch makes of its first step."""

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from accuracy import network_bound, relative_error, without_cudnn
from ferrule.net import Network
from ferrule.training.importer import import_step
from ferrule.training.names import optimizer_state
from philox import uniform
from workload import NoResultError, Workload

Objective = Callable[[nn.Module, Sequence[Tensor]], Tensor]

MOMENT = "exp_avg"  # Adam's first


@dataclass(frozen=True)
class Outcome:
    """Of the first step. The vectors are in float64, and cover every parameter."""

    loss: Tensor
    change: Tensor
    # Adam's first update has only the gradient's signs, and its first moments have the sizes too.
    moments: Tensor | None = None


@dataclass(frozen=True)
class TrainingWorkload(Workload):
    """The last shape is the target's. A run is the MSE loss, the backward pass and an SGD update."""

    rate: float = 0.1

    def make_module(self, device: str = "cpu") -> nn.Module:
        return super().make_module(device).train().requires_grad_()

    def make_optimizer(self, module: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.SGD(module.parameters(), self.rate, fused=next(module.parameters()).is_cuda)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(output, target)

    def translate(self, module: nn.Module) -> Network:
        """What `ferrule.compile_training` hands to the compiler."""
        optimizer, inputs = self.make_optimizer(module), self.make_inputs("cpu")
        return import_step(module, self.loss, optimizer, inputs).imported.network

    def objective(self, module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
        """The loss as PyTorch computes it at this precision. Autocast leaves float64 alone."""
        is_mixed = self.precision == "bf16"
        with torch.autocast(inputs[0].device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            return self.loss(module(*inputs[:-1]), inputs[-1])

    def make_step(
        self, module: nn.Module, inputs: Sequence[Tensor], objective: Objective | None = None
    ) -> Callable[[], Tensor]:
        """PyTorch's step, perhaps with a compiled form of the objective."""
        return partial(
            _step, self.make_optimizer(module), partial(objective or self.objective, module, inputs)
        )

    def outcome(self, loss: Tensor, before: nn.Module, after: Mapping[str, Tensor]) -> Outcome:
        """`after` has the parameters and the optimiser's state, by Ferrule's names."""
        parameters = dict(before.named_parameters())

        def joined(tensors: Iterable[Tensor]) -> Tensor:
            return torch.cat([x.detach().to(loss.device).flatten() for x in tensors]).double()

        change = joined(after[name] for name in parameters) - joined(parameters.values())
        moments = [after[key] for name in parameters if (key := optimizer_state(name, MOMENT)) in after]
        return Outcome(loss.detach(), change, joined(moments) if moments else None)

    def check_first_step(
        self, ours: Outcome, module: nn.Module, inputs: Sequence[Tensor], seed: int
    ) -> tuple[float, float]:
        """The error and its bound, which depends on PyTorch's own error with its present settings."""
        with without_cudnn():
            exact = self._first_step(module, inputs, torch.float64, seed)
        theirs = self._first_step(module, inputs, torch.float32, seed)
        _checked("loss", ours.loss, exact.loss, self.error_bound)
        bound = network_bound(self.error_bound, theirs.change, exact.change)
        error = _checked("update", ours.change, exact.change, bound)
        if exact.moments is None or theirs.moments is None:
            return error, bound
        if ours.moments is None:
            raise NoResultError("the step keeps no first moments")
        bound = network_bound(self.error_bound, theirs.moments, exact.moments)
        return _checked("gradient", ours.moments, exact.moments, bound), bound

    def _first_step(
        self, module: nn.Module, inputs: Sequence[Tensor], dtype: torch.dtype, seed: int
    ) -> Outcome:
        trained = copy.deepcopy(module).to(dtype)
        inputs = [x.to(dtype).contiguous() if x.is_floating_point() else x for x in inputs]
        optimizer = self.make_optimizer(trained)
        with FerruleMasks(seed, step=0):
            loss = _step(optimizer, partial(self.objective, trained, inputs))
        after = trained.state_dict()
        for name, parameter in trained.named_parameters():
            if MOMENT in optimizer.state[parameter]:
                after[optimizer_state(name, MOMENT)] = optimizer.state[parameter][MOMENT]
        return self.outcome(loss, module, after)


@dataclass(frozen=True)
class MixedTrainingWorkload(TrainingWorkload):
    """The target holds classes. A run is cross-entropy, the backward pass and AdamW, in mixed bf16."""

    precision: str = "bf16"
    rate: float = 1e-4

    def make_optimizer(self, module: nn.Module) -> torch.optim.Optimizer:
        is_cuda = next(module.parameters()).is_cuda
        return torch.optim.AdamW(module.parameters(), self.rate, fused=is_cuda, capturable=is_cuda)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(output, target)


def check_descent(first: Tensor, last: Tensor) -> None:
    """Takes the losses of two steps on the same batch."""
    if not last < first:
        raise NoResultError(f"the loss went from {float(first):.3g} to {float(last):.3g}")


def _step(optimizer: torch.optim.Optimizer, objective: Callable[[], Tensor]) -> Tensor:
    optimizer.zero_grad()
    loss = objective()
    loss.backward()
    optimizer.step()
    return loss.detach()


def _checked(what: str, actual: Tensor, exact: Tensor, bound: float) -> float:
    if not (error := relative_error(actual, exact)) <= bound:
        raise NoResultError(f"the {what}'s error {error:.1e} exceeds {bound:.1e}")
    return error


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
