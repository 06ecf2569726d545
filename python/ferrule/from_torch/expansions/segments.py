"""Reductions over runs of rows, whose bounds a tensor gives."""

import math

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands
from ferrule.from_torch.ops.table import Unavailable

_BAG_MODES = ("sum", "mean", "max")
_NEUTRALS = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_SCATTERS = {"mean": "sum", "max": "amax", "min": "amin"}


def _combine(x: Tensor, segments: Tensor, count: int, kind: str, start: float) -> Tensor:
    """`segments` covers the first axes of `x`, and divides the last of them. `count` is no segment."""
    axis = segments.ndim - 1
    segments = segments.reshape(*segments.shape, *[1] * (x.ndim - segments.ndim)).expand(x.shape)
    totals = x.new_full((*x.shape[:axis], count + 1, *x.shape[axis + 1 :]), start)
    return totals.scatter_reduce(axis, segments, x, _SCATTERS.get(kind, kind)).narrow(axis, 0, count)


@expands("segment_reduce")
def _segment_reduce(
    x: Tensor,
    kind: str,
    lengths: Tensor | None,
    _indices: Tensor | None,
    offsets: Tensor,
    axis: int,
    _unsafe: bool,
    start: float | None,
) -> Tensor:
    if lengths is not None:
        offsets = torch.nn.functional.pad(lengths.cumsum(-1), (1, 0))
    count, rows = offsets.shape[-1] - 1, torch.arange(x.shape[axis]).expand(*offsets.shape[:-1], -1)
    segments = torch.searchsorted(offsets, rows, right=True) - 1
    neutral = _NEUTRALS[kind] if start is None else start
    totals = _combine(x.float(), torch.where(segments < 0, count, segments), count, kind, neutral)
    if kind != "mean":
        return totals
    sizes = offsets.diff().reshape(*offsets.shape[:-1], count, *[1] * (x.ndim - offsets.ndim))
    return totals / (sizes if start is None else sizes.clamp(min=1))


@expands("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: int,
) -> tuple[Tensor | Unavailable, ...]:
    """An empty bag gives zeros."""
    count, kind = len(offsets) - has_last_offset, _BAG_MODES[mode]
    bags = torch.searchsorted(offsets, torch.arange(len(indices)), right=True) - 1
    if padding >= 0:
        bags = torch.where(indices == padding, count, bags)
    rows = table.index_select(0, indices).float()
    totals = _combine(
        rows if weights is None else rows * weights[:, None], bags, count, kind, _NEUTRALS[kind]
    )
    if kind != "sum":
        sizes = _combine(torch.ones_like(bags), bags, count, "sum", 0)[:, None]
        totals = torch.where(sizes == 0, 0.0, totals / sizes if kind == "mean" else totals)
    return totals, *[Unavailable("what a bag saves for training is not computed")] * 3
