"""torchvision's `roi_align`. Its samples form a grid, so their weights are found for each axis alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ferrule.from_torch.expansions.table import expands, in_f32
from ferrule.net.shapes import require

# Without a sampling ratio, any bin may cover the whole image. This bounds the multiplications for that.
_MOST_PRODUCTS = 1 << 33
# Such samples are over half a pixel apart, so at most 4 are within a pixel of a point. Two more are a margin.
_NEAR_SAMPLES = 6


@dataclass(frozen=True)
class _Axis:
    """The bins along one axis. Tensors have the axes [box, bin, pixel, sample], or broadcast to them."""

    size: int
    starts: Tensor
    width: Tensor

    def taps(self, samples: Tensor, count: Tensor | int) -> tuple[Tensor, Tensor, Tensor]:
        """The two pixels around each sample, their weights, and whether the sample counts."""
        place = self.starts + (samples + 0.5) * self.width / count
        counts = (samples >= 0) & (samples < count) & ~((place < -1) | (place > self.size))
        place = place.clamp(0, self.size - 1)
        below = place.floor()
        pixels = torch.cat([below, (below + 1).clamp(max=self.size - 1)], -1).long()
        weights = torch.cat([1 - (place - below), place - below], -1) / count
        return pixels, weights, torch.cat([counts, counts], -1)

    def spread(self) -> tuple[Tensor, Tensor]:
        """Without a sampling ratio: the weight of each pixel in each bin, and whether it is read."""
        count, own = self.width.ceil(), torch.arange(self.size)[:, None]
        first = ((own - 1 - self.starts) * count / self.width - 0.5).floor()
        pixels, weights, counts = self.taps(
            torch.where(count > 1, first, 0.0) + torch.arange(_NEAR_SAMPLES), count
        )
        is_read = counts & (pixels == own)
        return torch.where(is_read, weights, 0.0).sum(-1), is_read.any(-1)


def _axis(low: Tensor, high: Tensor, size: int, bins: int, aligned: bool) -> _Axis:
    low, high = (each.view(-1, 1, 1, 1) - 0.5 * aligned for each in (low, high))
    width = (high - low if aligned else (high - low).clamp(min=1)) / bins
    return _Axis(size, low + torch.arange(bins).view(-1, 1, 1) * width, width)


def _weighted_sum(x: Tensor, weights: Tensor, is_read: Tensor, dims: int | tuple[int, ...]) -> Tensor:
    """A weight of 0 would not hide a NaN."""
    return torch.where(is_read, x * weights, 0.0).sum(dims)


def _with_fixed_samples(x: Tensor, images: Tensor, down: _Axis, across: _Axis, ratio: int) -> Tensor:
    samples = torch.arange(ratio)
    rows, row_weights, has_row = (each[:, :, None, 0, :, None] for each in down.taps(samples, ratio))
    columns, column_weights, has_column = (each[:, None] for each in across.taps(samples, ratio))
    values = x.permute(0, 2, 3, 1)[images.view(-1, 1, 1, 1, 1), rows, columns]
    weights, is_read = (row_weights * column_weights)[..., None], (has_row & has_column)[..., None]
    return _weighted_sum(values, weights, is_read, (3, 4)).permute(0, 3, 1, 2)


def _with_adaptive_samples(x: Tensor, images: Tensor, down: _Axis, across: _Axis) -> Tensor:
    weights, is_read = (each[:, None, :, :, None] for each in down.spread())
    rows = _weighted_sum(x[images].unsqueeze(2), weights, is_read, 3)
    weights, is_read = (each[:, None, None] for each in across.spread())
    return _weighted_sum(rows.unsqueeze(3), weights, is_read, 4)


@expands("torchvision::roi_align")
@in_f32
def _roi_align(
    x: Tensor, boxes: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Tensor:
    images, (left, top, right, bottom) = boxes[:, 0].long(), (boxes[:, 1:] * scale).T
    down, across = (
        _axis(top, bottom, x.shape[2], height, aligned),
        _axis(left, right, x.shape[3], width, aligned),
    )
    if ratio > 0:
        return _with_fixed_samples(x, images, down, across, ratio)
    is_small = len(boxes) * height * x.shape[1:].numel() <= _MOST_PRODUCTS
    require(is_small, "so many boxes on so large an image need a sampling_ratio, such as 2")
    return _with_adaptive_samples(x, images, down, across)
