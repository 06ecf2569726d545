"""GridSample and RoiAlign, as a gather for each tap around a position, and AffineGrid."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import along, narrow, take
from ferrule.composites.filters import cubic_taps
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Builder, DType, Extent, Shape, Size, Value
from ferrule.net.extent import is_static, maximum, product
from ferrule.net.shapes import require


@dataclass(frozen=True)
class _Tap:
    offset: Value
    weight: Value
    inside: Value


def _float(b: Builder, size: Size) -> Value | float:
    return b.size(size, DType.f32) if isinstance(size, Extent) else size


def _clamped(b: Builder, position: Value, size: Size) -> Value:
    if isinstance(size, Extent):
        return b.min(b.max(position, 0), size - 1)
    return b.clamp(position, min=0, max=size - 1)


def _position(coordinate: Value, size: Size, aligned: bool) -> Value:
    """From the range -1 to 1, to a place among the elements."""
    position = (coordinate + 1) * (_float(coordinate.builder, size - 1 if aligned else size) / 2)
    return position if aligned else position - 0.5


def _padded(b: Builder, position: Value, size: Size, aligned: bool, padding: str) -> Value:
    start, length = (0, size - 1) if aligned else (-0.5, size)
    if padding == "reflection" and length != 0:
        distance, span = position - start, _float(b, maximum(length, 1))
        position = span - b.abs(distance - b.floor(distance / (2 * span)) * (2 * span) - span) + start
    return position if padding == "zeros" else _clamped(b, position, size)


def _linear(b: Builder, position: Value) -> list[tuple[Value, Value]]:
    """The place and the weight of each tap."""
    below = b.floor(position)
    return [(below, below + 1 - position), (below + 1, position - below)]


def _cubic(b: Builder, position: Value) -> list[tuple[Value, Value]]:
    below = b.floor(position)
    return [(below + offset, weight) for offset, weight in enumerate(cubic_taps(position - below), -1)]


def _tap(b: Builder, place: Value, weight: Value, size: Size, stride: Size) -> _Tap:
    offset = b.cast(_clamped(b, place, size), DType.i64) * stride
    return _Tap(offset, weight, ~(b.compare("lt", place, 0) | b.compare("ge", place, size)))


def _interpolated(x: Value, planes: Value, axes: Sequence[Sequence[_Tap]]) -> Value:
    """In f32. `planes` has the offset of each result's image and channel."""
    b, terms = x.builder, []
    require(x.dtype.is_float, "only floats are supported")
    for corner in itertools.product(*axes):
        sample = b.gather(b.reshape(x, [-1]), functools.reduce(b.add, (t.offset for t in corner), planes))
        weighted = functools.reduce(b.mul, (t.weight for t in corner), b.cast(sample, DType.f32))
        terms.append(b.select(functools.reduce(b.and_, (t.inside for t in corner)), weighted, 0))
    return functools.reduce(b.add, terms)


def _planes(b: Builder, shape: Shape) -> Value:
    """The offset of each image's channels."""
    if is_static(shape):
        return b.constant(
            np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1) * product(shape[2:]), DType.i64
        )
    return b.reshape(b.iota([shape[0] * shape[1]], 0, DType.i64) * product(shape[2:]), (*shape[:2], 1))


def _grid_sample(n: Node) -> Value:
    b, (x, grid) = n.b, n.values()
    mode = n.choice("mode", ("linear", "bilinear", "nearest", "cubic", "bicubic")).removeprefix("bi")
    padding, aligned = n.choice("padding_mode", ("zeros", "border", "reflection")), n.flag("align_corners")
    # Beyond the border, PyTorch clamps each tap, and ONNX's reference the position.
    require((mode, padding) != ("cubic", "border"), "cubic with padding_mode = border is ambiguous")
    batch, channels, *space = x.shape
    n.require_equal((grid.shape[0], grid.shape[-1]), (batch, len(space)), "the grid does not fit the input")
    points = b.reshape(b.cast(grid, DType.f32), (batch, 1, -1, len(space)))
    axes = []
    for axis, size in enumerate(space):
        coordinate = b.reshape(narrow(points, 3, len(space) - 1 - axis, 1), (batch, 1, -1))
        position = _position(coordinate, size, aligned)
        padded = functools.partial(_padded, b, size=size, aligned=aligned, padding=padding)
        if mode == "cubic":
            pairs = [(b.round(padded(place)), weight) for place, weight in _cubic(b, position)]
        elif mode == "linear":
            pairs = _linear(b, padded(position))
        else:
            pairs = [(b.round(padded(position)), b.constant(1, DType.f32))]
        axes.append([_tap(b, *pair, size, product(space[axis + 1 :])) for pair in pairs])
    planes = _planes(b, x.shape)
    return b.cast(b.reshape(_interpolated(x, planes, axes), (batch, channels, *grid.shape[1:-1])), x.dtype)


def _roi_align(n: Node) -> Value:
    """The samples are laid out as [region, channel, row, sample of the row, column, sample of the column]."""
    b, (x, boxes, images), ratio = n.b, n.values(), n.attribute("sampling_ratio")
    n.choice("mode", ("avg",))
    require(
        ratio > 0, "sampling_ratio = 0, where the number of samples depends on the boxes, is not supported"
    )
    is_shifted = (
        n.choice("coordinate_transformation_mode", ("output_half_pixel", "half_pixel")) == "half_pixel"
    )
    n.parameters((images.size, 4), rois=boxes)
    _, channels, height, width = x.shape
    edges = b.cast(boxes, DType.f32) * n.attribute("spatial_scale") - (0.5 if is_shifted else 0)
    left, top, right, bottom = (b.reshape(take(edges, 1, i), (-1, 1, 1, 1, 1, 1)) for i in range(4))

    def taps(start: Value, end: Value, bins: int, axis: int, size: Size, stride: Size) -> list[_Tap]:
        shares = (np.arange(bins * ratio) + 0.5).reshape(bins, ratio, *[1] * (4 - axis)) / (bins * ratio)
        position = start + (end - start if is_shifted else b.max(end - start, 1)) * b.constant(
            shares, DType.f32
        )
        is_near = ~(b.compare("lt", position, -1) | b.compare("gt", position, size))
        found = (_tap(b, *pair, size, stride) for pair in _linear(b, _clamped(b, position, size)))
        return [_Tap(each.offset, each.weight, each.inside & is_near) for each in found]

    rows = taps(top, bottom, n.attribute("output_height"), 2, height, width)
    columns = taps(left, right, n.attribute("output_width"), 4, width, 1)
    planes = b.reshape(images, (-1, 1, 1, 1, 1, 1)) * channels + b.iota((channels, 1, 1, 1, 1), 0, DType.i64)
    return b.cast(
        b.reduce("mean", _interpolated(x, planes * (height * width), [rows, columns]), [3, 5]), x.dtype
    )


def _affine_grid(n: Node) -> Value:
    """Sums the matrix's columns by hand, since a product in reduced precision would move the samples."""
    b, theta, aligned = n.b, n.value(0), n.flag("align_corners")
    batch, _, *extents = n.sizes(1)
    space, count = [*map(int, extents)], len(extents)
    n.parameters((batch, count, count + 1), theta=theta)
    wide = b.cast(theta, DType.f32)
    *columns, grid = (b.reshape(take(wide, 2, i), (batch, *[1] * count, count)) for i in range(count + 1))
    # The first coordinate belongs to the last axis.
    for axis, (size, column) in enumerate(zip(space, reversed(columns), strict=True), 1):
        centres = np.linspace(-1, 1, size) if aligned else (2 * np.arange(size) + 1) / size - 1
        grid += column * along(column, axis, centres, DType.f32)
    return b.cast(grid, theta.dtype)


TRANSLATORS: dict[str, Translator] = {
    "AffineGrid": _affine_grid,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
}
