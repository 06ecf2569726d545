"""Makes explicit, while a step is traced, what an exported graph would lose."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils import checkpoint

from ferrule.errors import ModelError
from ferrule.from_torch.graph import CHECKPOINT
from ferrule.from_torch.patching import replaced
from ferrule.loops.markers import BEGIN

_REFUSED: dict[Any, str] = {
    Tensor.register_hook: "a hook on a tensor's gradient cannot be compiled",
    Tensor.backward: "the model and the loss cannot run a backward pass of their own",
    torch.autograd.backward: "the model and the loss cannot run a backward pass of their own",
    torch.autograd.grad: "the model and the loss cannot take gradients of their own",
    BEGIN: "ferrule.loop cannot be trained; write a Python `for`, which is unrolled",
}


@dataclass(frozen=True)
class _Cumulative:
    """Stands in for `momentum=None`, for which a batch norm would read its counter on the host."""

    counter: Callable[[], Any]


@contextlib.contextmanager
def traceable_momenta(module: nn.Module) -> Iterator[None]:
    norms: list[Any] = [
        each
        for each in module.modules()
        if isinstance(each, nn.modules.batchnorm._BatchNorm)
        and each.momentum is None
        and each.training
        and each.num_batches_tracked is not None
    ]
    try:
        for norm in norms:
            norm.momentum = _Cumulative(lambda norm=norm: norm.num_batches_tracked)  # type: ignore[misc]
        yield
    finally:
        for norm in norms:
            norm.momentum = None


@contextlib.contextmanager
def marking_checkpoints() -> Iterator[None]:
    """Traces the function of a `torch.utils.checkpoint` like any other, and marks its ops."""
    numbers = itertools.count()

    def marking() -> contextlib.AbstractContextManager[object]:
        return fx.traceback.annotate({CHECKPOINT: next(numbers)})

    def reentrant(_usual: object, function: Callable[..., Any], _keeps_generator: bool, *args: Any) -> Any:
        # Like any `autograd.Function`, it has no backward pass unless an argument needs a gradient.
        has_gradient = any(isinstance(x, Tensor) and x.requires_grad for x in args)
        with contextlib.nullcontext() if has_gradient else torch.no_grad(), marking():
            return function(*args)

    def other(usual: Any, function: object, _keeps_generator: bool, /, *args: Any, **kwargs: Any) -> Any:
        with marking():
            yield from usual(function, False, *args, **kwargs)

    with (
        replaced([(checkpoint.CheckpointFunction, "apply")], reentrant),
        replaced([(checkpoint, "_checkpoint_without_reentrant_generator")], other),
    ):
        yield


class TracingMode(TorchFunctionMode):
    """Turns `no_grad` and `.data` into `detach`, and spells out the updates of running statistics."""

    def __init__(self, stand_ins: Mapping[int, Tensor]) -> None:
        """`stand_ins` is by the `id` of the module's real tensors, which a closure may hold."""
        super().__init__()
        self._stand_ins = stand_ins
        # Storages that hold a value with a gradient, and can be reached without it.
        self._detached: dict[int, torch.UntypedStorage] = {}

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _REFUSED:
            raise ModelError(_REFUSED[function])
        args, kwargs = pytree.tree_map_only(Tensor, self._stand_in, (args, kwargs or {}))
        if function in (Tensor.detach, torch.detach, Tensor.data.__get__):  # type: ignore[attr-defined]
            return self._detach(*args, **kwargs)
        if not torch.is_grad_enabled():
            if function.__name__ == "__get__":
                return pytree.tree_map_only(Tensor, self._detach, function(*args))
            args, kwargs = pytree.tree_map_only(Tensor, self._detach, (args, kwargs))

        watched = [(x, x._version) for x in pytree.tree_leaves((args, kwargs)) if self._is_detached(x)]
        is_norm = function in (F.batch_norm, F.instance_norm)
        result = _norm(function, args, kwargs) if is_norm else function(*args, **kwargs)
        if _has_no_derivative(function, result):
            args, kwargs = pytree.tree_map_only(Tensor, self._detach, (args, kwargs))
            result = function(*args, **kwargs)
        if any(x._version != version for x, version in watched):
            raise ModelError(
                "a tensor that has a gradient is changed in place behind autograd's back, "
                "under no_grad or through detach()"
            )
        return result

    def _stand_in(self, x: Tensor) -> Tensor:
        return self._stand_ins.get(id(x), x)

    def _detach(self, input: Tensor) -> Tensor:
        if not input.requires_grad:
            return input
        self._detached[id(input.untyped_storage())] = input.untyped_storage()
        return input.detach()

    def _is_detached(self, x: object) -> bool:
        return isinstance(x, Tensor) and not x.requires_grad and id(x.untyped_storage()) in self._detached


def _has_no_derivative(function: Callable[..., Any], result: Any) -> bool:
    """PyTorch takes Bessel functions and polynomials as constants, while their formulas have a gradient."""
    return getattr(function, "__name__", "").startswith("special_") and not result.requires_grad


def _norm(function: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
    """A batch or instance norm, with its running statistics updated by ordinary ops."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given, is_batch = bound.arguments, function is F.batch_norm
    x, momentum, running = given["input"], given["momentum"], (given["running_var"], given["running_mean"])
    if isinstance(momentum, _Cumulative):
        momentum, given["momentum"] = 1 / momentum.counter(), 0.0
    if running[0] is None or not given["training" if is_batch else "use_input_stats"]:
        return function(**given)
    y = function(**{**given, "running_mean": None, "running_var": None})
    statistics = torch.var_mean(x.detach().float(), [*[0] * is_batch, *range(2, x.ndim)])
    for old, new in zip(running, statistics, strict=True):
        old.copy_((1 - momentum) * old.float() + momentum * (new if is_batch else new.mean(0)))
    return y
