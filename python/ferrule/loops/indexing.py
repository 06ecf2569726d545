"""Indexing by a scalar tensor, without reading its value.

PyTorch turns such an index into a Python number. That waits for the GPU, and cannot be traced.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Index = tuple[Any, ...]


class IndexingOnDevice(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.__getitem__:
            return _read(*args)
        if function is Tensor.__setitem__:
            return _write(*args)
        return function(*args, **(kwargs or {}))


def _read(x: Tensor, index: Any) -> Tensor:
    if (steps := _split(x, index)) is None:
        return x[index]
    return _read(x[steps[0]], steps[1])


def _write(x: Tensor, index: Any, value: Any) -> None:
    if (steps := _split(x, index)) is None:
        x[index] = value
        return
    row = x[steps[0]]
    _write(row, steps[1], value)
    x[steps[0]] = row


def _split(x: Tensor, index: Any) -> tuple[Index, Index] | None:
    """Splits an index with a scalar tensor in two: one picks that row and keeps its axis, one goes on."""
    entries = index if isinstance(index, tuple) else (index,)
    for place, entry in enumerate(entries):
        if _is_scalar(entry) and entry.device == x.device:
            before, after = entries[:place], entries[place + 1 :]
            from_end = any(each is Ellipsis for each in before)
            axis = x.ndim - 1 - _count_axes(after) if from_end else _count_axes(before)
            return (*[slice(None)] * axis, entry.reshape(1)), (*before, 0, *after)
    return None


def _is_scalar(entry: Any) -> bool:
    return isinstance(entry, Tensor) and entry.ndim == 0 and entry.dtype in (torch.int32, torch.int64)


def _count_axes(entries: Index) -> int:
    """How many axes of a tensor these entries of an index stand for."""
    count = 0
    for entry in entries:
        if entry is None or isinstance(entry, int | slice):
            count += entry is not None and not isinstance(entry, bool)
        else:
            tensor = torch.as_tensor(entry)
            count += tensor.ndim if tensor.dtype in (torch.bool, torch.uint8) else 1
    return count
