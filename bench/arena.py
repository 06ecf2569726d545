"""Gives tensors of the same sizes the same addresses in every trial.

Where a layer's input and output lie can change its time by several percent, which is more than most
epilogues add.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

CAPACITY = 1 << 30
ALIGNMENT = 512  # as PyTorch's allocator has


@functools.cache
def _memory(device: torch.device) -> Tensor:
    return torch.empty(CAPACITY, dtype=torch.uint8, device=device)


class Arena:
    """All arenas of a device are the same memory, so a new one ends the use of the last."""

    def __init__(self, device: torch.device) -> None:
        self._free = _memory(device)

    def take(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if size > len(self._free):
            return self._free.new_empty(shape, dtype=dtype)
        taken, self._free = self._free[:size], self._free[size + -size % ALIGNMENT :]
        return taken.view(dtype).view(shape)
