"""Ops with indices, whose usual decompositions treat those outside the tensor unlike the ops themselves."""

import math

import torch
from torch import Tensor
from torch._decomp import decompositions

from ferrule.from_torch.decompositions.table import decomposes

aten = torch.ops.aten


@decomposes(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def _index_fill(x: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """A negative index counts from the end here, which it does not in `index_copy`."""
    table = torch.atleast_1d(x)
    fill = value.to(x.dtype) if isinstance(value, Tensor) else x.new_full((), value)
    filled: Tensor = aten.index_put(table, [*[None] * (dim % table.ndim), index.reshape(-1)], fill)
    return filled.reshape(x.shape)


@decomposes(aten.max_unpool2d.default, aten.max_unpool3d.default)
def _max_unpool(x: Tensor, indices: Tensor, output_size: list[int], *_stride_padding: list[int]) -> Tensor:
    """An index names an element of its own plane, and must not reach into the next."""
    first = x.ndim - len(output_size)
    planes = x.new_zeros((*x.shape[:first], math.prod(output_size)))
    return planes.scatter(-1, indices.flatten(first), x.flatten(first)).view(*x.shape[:first], *output_size)


@decomposes(aten._unsafe_masked_index.default)
def _masked_index(x: Tensor, mask: Tensor, indices: list[Tensor | None], fill: float) -> Tensor:
    """An empty table gives `fill` whatever the mask, also if it was not empty when it was traced."""
    is_read = mask & (mask.new_full((), x.numel(), dtype=torch.int64) > 0)
    result: Tensor = decompositions._unsafe_masked_index(x, is_read, list(indices), fill)
    return result
