"""`as_strided` and its scatter, in terms of views that need no strides.

A model's values have none, while AOTAutograd writes these ops for some changes in place. Each decomposition
reads the strides of the trace, and leaves the op alone if it reaches memory that its operand does not cover.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def as_strided(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int | None = None) -> Any:
    if (start := _start_within(x, shape, strides, offset)) is None:
        return NotImplemented
    return _view(_in_memory_order(x).view(-1)[start:], shape, strides)


def as_strided_scatter(
    x: Tensor, source: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int | None = None
) -> Any:
    if (start := _start_within(x, shape, strides, offset)) is None:
        return NotImplemented
    stored = _in_memory_order(x)
    if _is_dense(shape, strides):
        written = source.permute(_order(strides)).reshape(-1)
        flat = stored.view(-1).slice_scatter(written, 0, start, start + source.numel())
    else:
        places = _view(torch.arange(start, x.numel(), device=x.device), shape, strides)
        flat = stored.view(-1).index_put((places.reshape(-1),), source.reshape(-1))
    return flat.view(stored.shape).permute(_inverse(_order(x.stride())))


def _view(flat: Tensor, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    order = _order(strides)
    sizes, steps = [shape[axis] for axis in order], [strides[axis] for axis in order]
    if _is_dense(shape, strides):
        return flat[: math.prod(shape)].view(sizes).permute(_inverse(order))
    # Each axis is a row of windows, which are just long enough for the axes after it.
    y = flat[: _span(sizes, steps)]
    for axis, step in enumerate(steps):
        y = y.unfold(-1, _span(sizes[axis + 1 :], steps[axis + 1 :]), step or 1)
    return y.squeeze(-1).expand(sizes).permute(_inverse(order))


def _start_within(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> int | None:
    start: Any = 0 if offset is None else offset - x.storage_offset()
    is_within = math.prod(shape) > 0 and 0 <= start <= x.numel() - _span(shape, strides)
    return start if is_within and _is_dense(x.shape, x.stride()) else None


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    expected = 1
    for axis in reversed(_order(strides)):
        if shape[axis] != 1 and strides[axis] != expected:
            return False
        expected *= shape[axis]
    return True


def _in_memory_order(x: Tensor) -> Tensor:
    return x.permute(_order(x.stride()))


def _order(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]
