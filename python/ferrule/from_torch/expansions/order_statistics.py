"""Ops that pick an element of a sorted row. A sort puts NaN last, and keeps equal elements in order."""

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands

Picked = tuple[Tensor, Tensor]


def _rows(x: Tensor, dim: int) -> Tensor:
    return x.reshape(x.shape or (1,)).movedim(dim, -1)


def _pick(x: Tensor, rank: Tensor | int, dim: int, keepdim: bool) -> Picked:
    """The element of that rank in each row, and its index."""
    values, indices = (
        each[..., rank] if isinstance(rank, int) else each.gather(-1, rank.unsqueeze(-1)).squeeze(-1)
        for each in _rows(x, dim).sort(stable=True)
    )
    return (values.unsqueeze(dim), indices.unsqueeze(dim)) if keepdim and x.ndim else (values, indices)


def _count_numbers(x: Tensor, dim: int) -> Tensor:
    return (~_rows(x, dim).isnan()).sum(-1)


@expands("kthvalue")
def _kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> Picked:
    return _pick(x, k - 1, dim, keepdim)


@expands("median.dim")
def _median(x: Tensor, dim: int, keepdim: bool) -> Picked:
    """The first NaN, if there is one."""
    count, size = _count_numbers(x, dim), _rows(x, dim).shape[-1]
    return _pick(x, torch.where(count < size, count, (size - 1) // 2), dim, keepdim)


@expands("nanmedian.dim")
def _nanmedian(x: Tensor, dim: int, keepdim: bool) -> Picked:
    return _pick(x, (_count_numbers(x, dim) - 1).clamp(min=0) // 2, dim, keepdim)


@expands("median")
def _median_of_all(x: Tensor) -> Tensor:
    return _median(x.flatten(), 0, False)[0]


@expands("nanmedian")
def _nanmedian_of_all(x: Tensor) -> Tensor:
    return _nanmedian(x.flatten(), 0, False)[0]


@expands("mode")
def _mode(x: Tensor, dim: int, keepdim: bool) -> Picked:
    """The last of the longest run of equal elements. Of equally long runs, the first wins."""
    rows = _rows(x, dim).sort(stable=True).values
    ranks = torch.arange(rows.shape[-1])
    starts = torch.where(rows != rows.roll(1, -1), ranks, 0).cummax(-1).values
    return _pick(x, (ranks - starts).argmax(-1), dim, keepdim)
