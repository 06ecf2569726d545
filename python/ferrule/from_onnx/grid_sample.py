"""GridSample, as a gather for each corner around a position, and AffineGrid, which makes its positions."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import along, narrow, take
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Builder, DType, Value, shapes
from ferrule.net.shapes import require


@dataclass(frozen=True)
class _Tap:
    offset: Value
    weight: Value
    inside: Value


def _position(b: Builder, coordinate: Value, size: int, aligned: bool, padding: str) -> Value:
    """From the range -1 to 1, to a place among the elements."""
    start, span = (0, size - 1) if aligned else (-0.5, size)
    distance = (coordinate + 1) * (span / 2)
    if padding == "reflection" and span:
        distance = span - b.abs(distance - b.floor(distance / (2 * span)) * (2 * span) - span)
    return distance + start if padding == "zeros" else b.clamp(distance + start, min=0, max=size - 1)


def _taps(b: Builder, position: Value, size: int, stride: int, nearest: bool) -> list[_Tap]:
    below = b.floor(position)
    pairs = [(below, below + 1 - position), (below + 1, position - below)]
    return [
        _Tap(
            b.cast(b.clamp(place, min=0, max=size - 1), DType.i64) * stride,
            weight,
            ~(b.compare("lt", place, 0) | b.compare("ge", place, size)),
        )
        for place, weight in ([(b.round(position), b.constant(1, DType.f32))] if nearest else pairs)
    ]


def _grid_sample(n: Node) -> Value:
    b, (x, grid) = n.b, n.values()
    nearest = n.choice("mode", ("linear", "bilinear", "nearest")) == "nearest"
    padding, aligned = n.choice("padding_mode", ("zeros", "border", "reflection")), n.flag("align_corners")
    batch, channels, *space = x.shape
    require((grid.shape[0], grid.shape[-1]) == (batch, len(space)), "the grid does not fit the input")
    require(x.dtype.is_float, "only floats are supported")
    points = b.reshape(b.cast(grid, DType.f32), (batch, 1, -1, len(space)))
    axes = []
    for axis, size in enumerate(space):
        coordinate = b.reshape(narrow(points, 3, len(space) - 1 - axis, 1), (batch, 1, -1))
        position = _position(b, coordinate, size, aligned, padding)
        axes.append(_taps(b, position, size, math.prod(space[axis + 1 :]), nearest))
    planes = b.constant(np.arange(batch * channels).reshape(batch, channels, 1) * math.prod(space), DType.i64)
    terms = []
    for corner in itertools.product(*axes):
        sample = b.gather(b.reshape(x, [-1]), functools.reduce(b.add, (t.offset for t in corner), planes))
        weighted = functools.reduce(b.mul, (t.weight for t in corner), b.cast(sample, DType.f32))
        terms.append(b.select(functools.reduce(b.and_, (t.inside for t in corner)), weighted, 0))
    return b.cast(b.reshape(functools.reduce(b.add, terms), (batch, channels, *grid.shape[1:-1])), x.dtype)


def _affine_grid(n: Node) -> Value:
    """Sums the matrix's columns by hand, since a product in reduced precision would move the samples."""
    b, theta, aligned = n.b, n.value(0), n.flag("align_corners")
    batch, _, *space = n.ints(1)
    count = len(space)
    shapes.parameters((batch, count, count + 1), theta=theta)
    wide = b.cast(theta, DType.f32)
    *columns, grid = (b.reshape(take(wide, 2, i), (batch, *[1] * count, count)) for i in range(count + 1))
    # The first coordinate belongs to the last axis.
    for axis, (size, column) in enumerate(zip(space, reversed(columns), strict=True), 1):
        centres = np.linspace(-1, 1, size) if aligned else (2 * np.arange(size) + 1) / size - 1
        grid += column * along(column, axis, centres, DType.f32)
    return b.cast(grid, theta.dtype)


TRANSLATORS: dict[str, Translator] = {"AffineGrid": _affine_grid, "GridSample": _grid_sample}
