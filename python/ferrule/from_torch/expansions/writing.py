"""Ops that write parts of a tensor."""

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands


@expands("diagonal_scatter")
def _diagonal_scatter(x: Tensor, source: Tensor, offset: int, row_dim: int, column_dim: int) -> Tensor:
    planes = x.movedim((row_dim, column_dim), (-2, -1))
    rows, columns = torch.arange(planes.shape[-2])[:, None], torch.arange(planes.shape[-1])
    spread = source[..., (rows + min(offset, 0)).clamp(0, source.shape[-1] - 1)].to(x.dtype)
    return torch.where(columns == rows + offset, spread, planes).movedim((-2, -1), (row_dim, column_dim))


@expands("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return torch.where(mask, source.flatten()[mask.flatten().cumsum(0) - 1].view(x.shape), x)


@expands("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)
