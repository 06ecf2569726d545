"""Traces an index that is a tensor with no dimensions, as in `cache[:, position] = row`.

PyTorch reads such an index on the host, where the tracer has no value for it. `select` takes a symbol.
"""

from typing import Any

import torch
from torch import Tensor


def is_scalar_index(part: Any) -> bool:
    return isinstance(part, Tensor) and part.ndim == 0 and part.dtype in (torch.int32, torch.int64)


def get_item(x: Tensor, index: Any) -> Any:
    return Tensor.__getitem__(*_selected(x, index))


def set_item(x: Tensor, index: Any, value: Any) -> None:
    Tensor.__setitem__(*_selected(x, index), value)


def _selected(x: Tensor, index: Any) -> tuple[Tensor, Any]:
    """A view without the axes that such indices fix, and the rest of the index."""
    parts = index if isinstance(index, tuple) else (index,)
    if not any(map(is_scalar_index, parts)):
        return x, index
    unnamed, axis = x.ndim - sum(map(_axes_taken, parts)), 0
    for part in parts:
        if is_scalar_index(part):
            x = x.select(axis, part.item())
        else:
            axis += unnamed if part is Ellipsis else _axes_taken(part)
    return x, tuple(part for part in parts if not is_scalar_index(part))


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    if isinstance(part, slice | torch.SymInt):
        return 1
    given = torch.as_tensor(part)
    return given.ndim if given.dtype in (torch.bool, torch.uint8) else 1
