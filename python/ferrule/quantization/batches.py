"""The caller's example inputs, copied to the host as the arguments of calls."""

import itertools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferrule.errors import InputError
from ferrule.storage.tensors import is_torch

# Each batch reaches the compiler as an open file, and a process may usually have 1,024 of those.
MOST_BATCHES = 512


@dataclass(frozen=True)
class Batch:
    # What errors call it.
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def numbered(calibration: object) -> Iterator[tuple[str, Any]]:
    """Each item of `calibration=`, with its name for errors."""
    is_one_item = is_torch(calibration) or isinstance(calibration, np.ndarray | Mapping | str | bytes)
    if is_one_item or not (isinstance(calibration, Iterable) or hasattr(calibration, "__getitem__")):
        raise InputError(
            "calibration must be an iterable of example inputs, such as a list or a DataLoader, "
            f"got {type(calibration).__name__}"
        )
    items: Any = calibration
    return ((f"calibration[{index}]", item) for index, item in enumerate(items))


def batches_of(calibration: object) -> Iterator[Batch]:
    """An item is a tensor, a tuple or a list of arguments, or a mapping of keyword arguments."""
    for name, item in numbered(calibration):
        if isinstance(item, Mapping):
            yield Batch(name, (), dict(item))
        else:
            yield Batch(name, tuple(item) if isinstance(item, tuple | list) else (item,), {})


def kept(batches: Iterable[Batch]) -> list[Batch]:
    """Copies, as a loader may write each batch into the same memory."""
    rest = iter(batches)
    copies = [_copied(batch) for batch in itertools.islice(rest, MOST_BATCHES)]
    if next(rest, None):
        warnings.warn(f"only the first {MOST_BATCHES} batches of calibration are used", stacklevel=4)
    return copies


def can_be_read(batch: Batch) -> bool:
    """Whether all its tensors have data, and copying them would not ruin a CUDA graph's capture."""
    return all(_has_data(leaf) for leaf in _leaves(batch) if is_torch(leaf))


def _has_data(tensor: Any) -> bool:
    import torch
    from torch._subclasses.fake_tensor import is_fake

    if is_fake(tensor):
        return False
    return not torch.cuda.is_current_stream_capturing() if tensor.is_cuda else bool(tensor.is_cpu)


def _copied(batch: Batch) -> Batch:
    if not can_be_read(batch):
        raise InputError(f"{batch.name} has a tensor whose data cannot be read, such as a meta tensor")

    def copy(leaf: Any) -> Any:
        if is_torch(leaf):
            return leaf.detach().to("cpu", copy=True)
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    return _mapped(copy, batch)


def _leaves(batch: Batch) -> Sequence[Any]:
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    _mapped(note, batch)
    return leaves


def _mapped(function: Callable[[Any], Any], batch: Batch) -> Batch:
    """Only PyTorch's models take nested arguments."""
    if "torch" in sys.modules:
        from torch.utils import _pytree as pytree

        return Batch(batch.name, *pytree.tree_map(function, (batch.args, batch.kwargs)))
    kwargs = {name: function(value) for name, value in batch.kwargs.items()}
    return Batch(batch.name, tuple(map(function, batch.args)), kwargs)
