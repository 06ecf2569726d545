"""A model and its loss as one module, which notes what autograd would do while it is traced."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from ferrule.errors import ModelError
from ferrule.training import names
from ferrule.training.autograd import Backward
from ferrule.training.tracing import TracingMode

_MODEL = "model"


class Objective(nn.Module):
    model: nn.Module
    loss_fn: Callable[..., Any]

    def tensors(self) -> dict[str, Tensor]:
        """Parameters and buffers. While the module is traced, these are the tracer's stand-ins."""
        return dict(
            [*self.named_parameters(remove_duplicate=False), *self.named_buffers(remove_duplicate=False)]
        )


def make_objective(
    model: nn.Module, loss_fn: Callable[..., Any], count: int, backward: Backward
) -> Objective:
    """The module takes `count` inputs and the target. Tracing it fills in `backward`."""

    def forward(self: Objective, *arguments: Any) -> Tensor:
        traced = self.tensors()
        with TracingMode({id(real[name]): tensor for name, tensor in traced.items()}):
            loss = self.loss_fn(self.model(*arguments[:-1]), arguments[-1])
        if not (isinstance(loss, Tensor) and loss.is_floating_point() and loss.numel() == 1):
            got = f"{loss.dtype} {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ModelError(f"the loss must be a tensor that holds one float, got {got}")
        _update_in_place(self, traced)
        backward.follow(loss, traced, real.values())
        return loss

    # torch.export names the inputs after the signature.
    parameters = ["self", *_input_names(model, count), "target"]
    forward.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in parameters]
    )
    objective: Objective = type("Step", (Objective,), {"forward": forward})()
    objective.model, objective.loss_fn = model, loss_fn
    real = objective.tensors()
    return objective


def _update_in_place(objective: Objective, traced: Mapping[str, Tensor]) -> None:
    """The tracer would overlook `self.buffer = value` in any module but the outermost."""
    updates = []
    for path, new in list(objective.named_buffers(remove_duplicate=False)):
        old = traced.get(path)
        if old is not None and new is not old and (new.shape, new.dtype) == (old.shape, old.dtype):
            owner, _, name = path.rpartition(".")
            objective.get_submodule(owner)._buffers[name] = old
            updates.append((old, new.detach().clone()))
    # One buffer's new value may be another's old one.
    for old, new in updates:
        old.copy_(new)


def is_in_model(path: str) -> bool:
    """Whether a path in the objective leads into the model, and not into the loss."""
    return path.partition(".")[0] == _MODEL


def public_name(path: str) -> str:
    """The name by which users know a tensor or a layer of the objective."""
    rest = path.partition(".")[2]
    return rest if is_in_model(path) else f"{names.LOSS_PREFIX}{rest}"


def _input_names(model: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    named = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][:count]
    return named if len(named) == count and "target" not in named else [f"input{i}" for i in range(count)]
