"""Functions that insist on Python numbers, written so that a symbolic size can pass through them."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from ferrule.from_torch.scopes import scopes_of_layers, shadowed
from ferrule.from_torch.symbolic.guards import SYMBOLIC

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


@contextlib.contextmanager
def sizes_passing(module: nn.Module) -> Iterator[None]:
    """`len` is replaced only in the files that define the module's layers and functions."""
    with (
        shadowed("len", _len, scopes_of_layers(module)),
        mock.patch.object(math, "sqrt", functools.partial(_sqrt, math.sqrt)),
        _Substituting(),
    ):
        yield
