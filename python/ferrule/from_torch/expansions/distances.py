"""Distances. The differences are made inside the kernel that sums them."""

import math

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands, in_f32


def _length(differences: Tensor, order: float) -> Tensor:
    if order == 0:  # Unlike a norm, this passes a NaN on.
        return differences.abs().ceil().clamp(max=1).sum(-1)
    length: Tensor = torch.linalg.vector_norm(differences, order, -1)
    return length


@expands("dist")
def _dist(a: Tensor, b: Tensor, order: float) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(a - b, order)
    return length


@expands("_cdist_forward")
@in_f32
def _cdist(a: Tensor, b: Tensor, order: float, _mode: int | None) -> Tensor:
    differences = a.unsqueeze(-2) - b.unsqueeze(-3)
    if order == math.inf:  # PyTorch's maximum passes over a NaN here.
        differences = torch.where(differences.isnan(), 0.0, differences)
    return _length(differences, order)


@expands("_pdist_forward")
@in_f32
def _pdist(x: Tensor, order: float) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return _length(x.unsqueeze(1) - x, order).flatten()[first * len(x) + second]
