"""`grid_sample`. PyTorch's decomposition gives padding a weight of 0, which does not hide a NaN."""

import functools
import itertools
import operator

import torch
from torch import Tensor

from ferrule.composites.filters import cubic_taps
from ferrule.from_torch.decompositions.table import decomposes

_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)

# A place along one axis, and the weight of the element there.
Tap = tuple[Tensor, Tensor | float]


def _padded(place: Tensor, size: int, padding: int, aligned: bool, rank: int = 2) -> Tensor:
    """Moves a place outside the image to the one that it repeats.

    PyTorch takes NaN for the first place of an image, and for the last of a volume.
    """
    if padding == _ZEROS:
        return place
    start, span = (0.0, size - 1) if aligned else (-0.5, size)
    if padding == _REFLECTION and span:
        distance = (place - start).abs()
        distance = distance - (distance / (2 * span)).floor() * (2 * span)
        place = torch.minimum(distance, 2 * span - distance) + start
    if rank == 3:
        return torch.where(place < size - 1, place.clamp(min=0), size - 1.0)
    return torch.where(place > 0, place.clamp(max=size - 1), 0.0)


def _taps(coordinate: Tensor, size: int, mode: int, padding: int, aligned: bool, rank: int) -> list[Tap]:
    place = (coordinate + 1) * ((size - 1) / 2) if aligned else (coordinate + 1) * (size / 2) - 0.5
    if mode == _BICUBIC:
        below = place.floor()
        weights = enumerate(cubic_taps(place - below), -1)
        return [(_padded(below + step, size, padding, aligned), weight) for step, weight in weights]
    place = _padded(place, size, padding, aligned, rank)
    if mode == _NEAREST:
        return [(place.round(), 1.0)]
    below = place.floor()
    return [(below, 1 - (place - below)), (below + 1, place - below)]


@decomposes(torch.ops.aten.grid_sampler_2d.default, torch.ops.aten.grid_sampler_3d.default)
def _grid_sample(image: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> Tensor:
    batch, channels, *sizes = image.shape
    samples = torch.arange(batch, device=image.device).view(-1, 1, *[1] * len(sizes))
    planes = torch.arange(channels, device=image.device).view(-1, *[1] * len(sizes))
    # The first coordinate belongs to the last axis.
    coordinates = zip(grid.float().unsqueeze(1).unbind(-1)[::-1], sizes, strict=True)
    terms = []
    for corner in itertools.product(
        *(_taps(*each, mode, padding, aligned, len(sizes)) for each in coordinates)
    ):
        places, weights = zip(*corner, strict=True)
        bounds = ((place >= 0) & (place < size) for place, size in zip(places, sizes, strict=True))
        inside = functools.reduce(operator.and_, bounds)
        offset, *others = (torch.where(inside, place, 0).long() for place in places)
        for index, size in zip(others, sizes[1:], strict=True):
            offset = offset * size + index
        term = torch.where(inside, image.flatten(2)[samples, planes, offset].float(), 0.0) * functools.reduce(
            operator.mul, weights
        )
        # In three dimensions, PyTorch skips the padding, and so the NaN of a place that is not finite.
        terms.append(term if len(sizes) == 2 else torch.where(inside, term, 0.0))
    return functools.reduce(operator.add, terms).to(image.dtype)
