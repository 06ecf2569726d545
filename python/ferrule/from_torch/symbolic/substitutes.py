"""Functions that insist on Python numbers, written so that a symbolic size can pass through them."""

import contextlib
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ferrule.from_torch.lines import is_library, is_model
from ferrule.from_torch.symbolic.guards import SYMBOLIC
from ferrule.from_torch.symbolic.symbols import follows_from_sizes

# Any other way to ask would make a lazy module load.
_SCOPE_OF = vars(ModuleType)["__dict__"].__get__
_PLAIN_POOL = {"padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}


def _linspace(
    start: Any, end: Any, steps: Any, *, dtype: torch.dtype | None = None, device: Any = None
) -> Any:
    """As in PyTorch, the second half counts back from the end."""
    dtype = dtype or torch.get_default_dtype()
    if (
        dtype is torch.float64
        or not dtype.is_floating_point
        or isinstance(start, Tensor)
        or isinstance(end, Tensor)
    ):
        return NotImplemented
    places = torch.arange(steps, device=device)
    first, last = (torch.scalar_tensor(each, dtype=torch.float32, device=device) for each in (start, end))
    step = (last - first) / torch.sym_max(steps - 1, 1)
    is_early = places < torch.sym_max(steps // 2, 1)
    return torch.where(is_early, first + step * places, last - step * (steps - 1 - places)).to(dtype)


def _one_hot(tensor: Tensor, num_classes: Any) -> Tensor:
    return (tensor.unsqueeze(-1) == torch.arange(num_classes, device=tensor.device)).long()


def _global_pool(reduce: Callable[..., Tensor], count: int) -> Callable[..., Any]:
    def pool(input: Tensor, kernel_size: Any, _stride: Any = None, **options: Any) -> Any:
        """For a window that is the whole of the last axes."""
        window = kernel_size if isinstance(kernel_size, Sequence) else [kernel_size] * count
        is_plain = all(name == "stride" or value == _PLAIN_POOL.get(name) for name, value in options.items())
        if not is_plain or tuple(window) != input.shape[-count:] or not input.is_floating_point():
            return NotImplemented
        return reduce(input, tuple(range(-count, 0)), keepdim=True)

    return pool


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {torch.linspace: _linspace, F.one_hot: _one_hot}
for _count in 1, 2, 3:
    _SUBSTITUTES[getattr(F, f"avg_pool{_count}d")] = _global_pool(torch.mean, _count)
    _SUBSTITUTES[getattr(F, f"max_pool{_count}d")] = _global_pool(torch.amax, _count)


class _Substituting(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, result = kwargs or {}, NotImplemented
        if (substitute := _SUBSTITUTES.get(function)) and _takes(substitute, args, kwargs):
            result = substitute(*args, **kwargs)
        return function(*args, **kwargs) if result is NotImplemented else result


def _takes(substitute: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(substitute).bind(*args, **kwargs)
    except TypeError:
        return False
    leaves = pytree.tree_leaves((args, kwargs))
    return any(
        isinstance(x, SYMBOLIC) for leaf in leaves for x in (leaf if isinstance(leaf, tuple) else [leaf])
    )


def _sqrt(usual: Callable[[float], float], x: Any) -> Any:
    return torch.sym_sqrt(x) if isinstance(x, SYMBOLIC) else usual(x)


def _len(x: Any) -> Any:
    return x.shape[0] if isinstance(x, Tensor) and x.ndim else len(x)


def _isinstance(x: Any, kinds: Any) -> bool:
    """A size is also of the type that it has outside a trace, so the model takes the same way."""
    return isinstance(x, kinds) or (follows_from_sizes(x) and isinstance(x.node.pytype(), kinds))


def _scopes_of_packages(module: nn.Module) -> Iterator[dict[str, Any]]:
    """Those of the user's own files, and of each package that defines one of the module's layers."""
    kinds = {kind for each in module.modules() for kind in type(each).__mro__}
    packages = {kind.__module__.partition(".")[0] for kind in kinds}
    for name, each in list(sys.modules.items()):
        file = issubclass(type(each), ModuleType) and (scope := _SCOPE_OF(each)).get("__file__")
        if file and (name.partition(".")[0] in packages or not is_library(file)):
            yield scope


@contextlib.contextmanager
def sizes_passing(module: nn.Module) -> Iterator[None]:
    """`len` is replaced only in the files that define the module's layers and functions."""
    parts = (part for each in module.modules() for part in (type(each).forward, *vars(each).values()))
    files = [part.__globals__ for part in parts if isinstance(part, FunctionType)]
    builtins = ("len", _len, files), ("isinstance", _isinstance, [*files, *_scopes_of_packages(module)])
    with contextlib.ExitStack() as stack:
        for name, substitute, scopes in builtins:
            for scope in scopes:
                if name not in scope and is_model(scope.get("__file__") or ""):
                    stack.callback(scope.pop, name)
                    scope[name] = substitute
        with mock.patch.object(math, "sqrt", functools.partial(_sqrt, math.sqrt)), _Substituting():
            yield
