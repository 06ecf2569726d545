"""A model and its loss as one module, which notes what autograd would do while it is traced."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeGuard

from torch import Tensor, nn

from ferrule.errors import InputError, ModelError
from ferrule.from_torch.program import Arguments
from ferrule.training import names
from ferrule.training.autograd import Backward
from ferrule.training.tracing import TracingMode

_MODEL = "model"


class Objective(nn.Module):
    model: nn.Module
    loss_fn: Callable[..., Any] | None

    def tensors(self) -> dict[str, Tensor]:
        """Parameters and buffers. While the module is traced, these are the tracer's stand-ins."""
        return dict(
            [*self.named_parameters(remove_duplicate=False), *self.named_buffers(remove_duplicate=False)]
        )


def make_objective(
    model: nn.Module, loss_fn: Callable[..., Any] | None, examples: Arguments, backward: Backward
) -> Objective:
    """The module takes the model's arguments, with the target last by position if there is a `loss_fn`.

    Tracing it fills in `backward`.
    """

    def forward(self: Objective, /, *arguments: Any, **keywords: Any) -> Tensor:
        traced = self.tensors()
        with TracingMode({id(real[name]): tensor for name, tensor in traced.items()}):
            if self.loss_fn is None:
                loss = _loss_in(self.model(*arguments, **keywords))
            else:
                loss = self.loss_fn(self.model(*arguments[:-1], **keywords), arguments[-1])
        if not _is_one_float(loss):
            got = f"{loss.dtype} {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise ModelError(f"the loss must be a tensor that holds one float, got {got}")
        _update_in_place(self, traced)
        backward.follow(loss, traced, real.values())
        return loss

    # torch.export names the inputs after the signature.
    forward.__signature__ = _signature(model, examples, loss_fn is not None)  # type: ignore[attr-defined]
    objective: Objective = type("Step", (Objective,), {"forward": forward})()
    objective.model, objective.loss_fn = model, loss_fn
    real = objective.tensors()
    return objective


def _is_one_float(x: object) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and x.is_floating_point() and x.numel() == 1


def _loss_in(result: Any) -> Any:
    """A model may give its loss alone, under the name `loss`, or as the only scalar in a tuple."""
    if isinstance(result, Tensor):
        return result
    named = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
    if named is not None:
        return named
    parts = result if isinstance(result, tuple | list) else ()
    if len(scalars := [x for x in parts if _is_one_float(x) and not x.ndim]) == 1:
        return scalars[0]
    raise ModelError(
        "without a loss_fn, the model must return its loss, a result with a `loss`, or a tuple with one "
        f"scalar, but its {type(result).__name__} is none of these; it may need its labels"
    )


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


def _signature(model: nn.Module, examples: Arguments, has_target: bool) -> inspect.Signature:
    """Inputs have the names of the model's parameters, if all have one that is free."""
    (args, kwargs), target = examples, ["target"] * has_target
    count, parameters = len(args) - has_target, inspect.signature(model.forward).parameters.values()
    named = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD][:count]
    if len(named) < count or not {*named}.isdisjoint(target):
        named = [f"input{i}" for i in range(count)]
    if taken := kwargs.keys() & {"self", *named, *target}:
        raise InputError(f"kwargs has {sorted(taken)}, but an argument by position has that name")
    try:
        return inspect.Signature(
            [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in ("self", *named, *target)]
            + [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in kwargs]
        )
    except ValueError as error:
        raise InputError(f"in kwargs, {error}") from None
