"""Shapes for views that hold at all sizes, where PyTorch's own hold only near the traced ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# Whether one symbolic number is at most another, at all sizes above 0.
IsOrdered = Callable[[Any, Any], bool]


def clamped(size: Any, start: Any, end: Any, is_ordered: IsOrdered) -> tuple[Any, Any]:
    """The ends of a slice, within the axis. PyTorch would ask whether each runs over, and so branch."""

    def place(index: Any) -> Any:
        if is_ordered(size, index):
            return size
        if not is_ordered(0, index) and index < 0:
            return index + size if is_ordered(0, index + size) else torch.sym_max(index + size, 0)
        return index if is_ordered(index, size) else torch.sym_min(index, size)

    start, end = 0 if start is None else place(start), size if end is None else place(end)
    return start, end if is_ordered(start, end) else torch.sym_max(start, end)


def requested_shape(x: Tensor, sizes: Sequence[Any]) -> list[Any]:
    """That of `x.view(sizes)`. PyTorch would split `n` into `n // 4` and `n // (n // 4)`, and not 4."""
    given = [size for size in sizes if not (isinstance(size, int) and size == -1)]
    return [x.numel() // math.prod(given) if isinstance(size, int) and size == -1 else size for size in sizes]
