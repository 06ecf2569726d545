"""Binary search, and ops that find their elements with it."""

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands
from ferrule.net.shapes import require


@expands("searchsorted.Tensor", "searchsorted.Scalar")
def _searchsorted(
    rows: Tensor, x: Tensor | float, _int32: bool, right: bool, side: str | None, sorter: Tensor | None
) -> Tensor:
    """Takes PyTorch's own steps, and so ends where it does even in a row that holds a NaN."""
    dtype, size = torch.result_type(rows, x), rows.shape[-1]
    x = x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype)
    rows = (rows if sorter is None else rows.gather(-1, sorter)).to(dtype)
    low, high = torch.full_like(x, 0, dtype=torch.int64), torch.full_like(x, size, dtype=torch.int64)
    for _ in range(size.bit_length()):
        middle = torch.div(low + high, 2, rounding_mode="trunc")
        place = middle.clamp(max=size - 1)
        met = rows[place.flatten()].view(x.shape) if rows.ndim == 1 else rows.gather(-1, place)
        is_before = (met > x if right or side == "right" else met >= x) | (low == high)
        low, high = torch.where(is_before, low, middle + 1), torch.where(is_before, middle, high)
    return low


@expands("bucketize.Tensor", "bucketize.Scalar")
def _bucketize(x: Tensor | float, edges: Tensor, int32: bool, right: bool) -> Tensor:
    return _searchsorted(edges, x, int32, right, None, None)


@expands("repeat_interleave.Tensor")
def _repeat_interleave(counts: Tensor, total: int | None) -> Tensor:
    require(total is not None, "its size depends on the data; give an output_size")
    return torch.searchsorted(counts.cumsum(0), torch.arange(total or 0), right=True)


@expands("nonzero_static")
def _nonzero_static(x: Tensor, size: int, fill: int) -> Tensor:
    places = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(size), right=True)
    strides, extents = torch.tensor(x.stride()), torch.tensor(x.shape)
    return torch.where(places[:, None] < x.numel(), places[:, None] // strides % extents, fill)
