"""Histograms."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands, in_f32
from ferrule.net.shapes import require


def _totals(bins: Tensor, inside: Tensor, count: int, weights: Tensor | None) -> Tensor:
    """What lies outside goes to a spare bin."""
    amounts = torch.ones_like(bins) if weights is None else weights.flatten()
    return amounts.new_zeros(count + 1).index_add(0, torch.where(inside, bins, count), amounts)[:count]


def _range(x: Tensor, given: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    """That of the elements, if none is given. A single point is widened by the margin."""
    low, high = (x.min(), x.max()) if given is None else torch.tensor(given, dtype=torch.float32)
    return torch.where(low == high, low - margin, low), torch.where(low == high, high + margin, high)


@expands("histc")
def _histc(x: Tensor, count: int, least: float, most: float) -> Tensor:
    require(x.dtype is not torch.int64, "int64 elements are not supported")
    x = x.float().flatten()
    low, high = _range(x, None if least == most else (least, most), 1)
    bins = ((x - low) * count / (high - low)).long().clamp(max=count - 1)
    return _totals(bins, (x >= low) & (x <= high), count, None)


def _even_edges(x: Tensor, count: int, given: Sequence[float] | None) -> Tensor:
    low, high = _range(x, given, 0.5)
    steps, width = torch.arange(count + 1), (high - low) / count
    return torch.where(steps < (count + 1) // 2, low + width * steps, high - width * (count - steps))


@expands("_histogramdd_from_bin_tensors")
@in_f32
def _between_edges(x: Tensor, edges: list[Tensor], weights: Tensor | None, density: bool) -> Tensor:
    bins, inside, volumes = torch.tensor(0), torch.tensor(True), torch.tensor(1.0)
    for column, own in zip(x.reshape(-1, len(edges)).T, edges, strict=True):
        count = len(own) - 1
        bins = bins * count + (torch.searchsorted(own, column, right=True) - 1).clamp(max=count - 1)
        inside = inside & (column >= own[0]) & (column <= own[-1])
        volumes = volumes[..., None] * own.diff()
    totals = _totals(bins, inside, math.prod(volumes.shape), weights).float().view(volumes.shape)
    return totals / totals.sum() / volumes if density else totals


@expands("_histogramdd_bin_edges")
@in_f32
def _edges(
    x: Tensor, counts: list[int], ranges: list[float] | None, *_weights_density: object
) -> list[Tensor]:
    return [
        _even_edges(x[..., axis], count, ranges and ranges[2 * axis : 2 * axis + 2])
        for axis, count in enumerate(counts)
    ]


@expands("_histogramdd_from_bin_cts")
def _in_even_bins(
    x: Tensor, counts: list[int], ranges: list[float] | None, weights: Tensor | None, density: bool
) -> Tensor:
    totals: Tensor = _between_edges(x, _edges(x, counts, ranges), weights, density)
    return totals


@expands("histogram.bins_tensor")
def _histogram(x: Tensor, edges: Tensor, weights: Tensor | None, density: bool) -> tuple[Tensor, Tensor]:
    return _between_edges(x, [edges], weights, density), edges


@expands("histogram.bin_ct")
def _even_histogram(
    x: Tensor, count: int, given: list[float] | None, weights: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    return _histogram(x, _even_edges(x.float(), count, given), weights, density)
