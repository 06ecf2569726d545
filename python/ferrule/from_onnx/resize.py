"""Resize, one axis at a time."""

import functools
import math
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.from_onnx import sampling, varying_samples
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import DType, Extent, Size, Value, shapes
from ferrule.net.extent import condition, is_static, minimum
from ferrule.net.shapes import require

_Axis: TypeAlias = sampling.Axis | varying_samples.Axis


def _floats(n: Node, index: int) -> list[float]:
    return [float(entry) for entry in n.constant(index).flat] if n.has(index) else []


def _intended(scale: float) -> Fraction:
    """The simple fraction that an f32 scale stands for, so that 10 * 0.7 is 7, as its author meant."""
    fraction = Fraction(scale).limit_denominator(1000)
    return fraction if np.float32(float(fraction)) == np.float32(scale) else Fraction(scale)


def _axes(n: Node, x: Value, crops: bool) -> dict[int, _Axis]:
    axes = shapes.axes(n.attribute("axes", range(x.rank)), x.rank)
    before = [x.shape[axis] for axis in axes]
    scales, sizes = [_intended(scale) for scale in _floats(n, 2)], n.sizes(3)
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    policy = n.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"))
    if crops:
        require(not scales, "tf_crop_and_resize is supported only with sizes")
        roi = _floats(n, 1)
    else:
        roi = [0.0] * len(axes) + [1.0] * len(axes)
        if n.has(1):
            n.tensor(1)
    regions = list(zip(roi[: len(axes)], roi[len(axes) :], strict=True))
    found: list[_Axis]
    if scales:
        found = [_by_scale(*column) for column in zip(before, scales, regions, strict=True)]
    elif policy == "stretch":
        found = [_to_size(*column, crops) for column in zip(before, sizes, regions, strict=True)]
    else:
        ratios = [int(after) / int(size) for size, after in zip(before, sizes, strict=True)]
        scale = min(ratios) if policy == "not_larger" else max(ratios)
        pairs = zip(map(int, before), regions, strict=True)
        found = [sampling.Axis(size, math.floor(size * scale + 0.5), scale, region) for size, region in pairs]
    for axis in found:
        if axis.resized != axis.size:
            n.require(condition(">", minimum(axis.size, axis.resized), 0), "empty tensors are not supported")
    return dict(zip(axes, found, strict=True))


def _by_scale(size: Size, scale: Fraction, region: tuple[float, float]) -> _Axis:
    if isinstance(size, Extent):
        return varying_samples.Axis.by_scale(size, scale)
    return sampling.Axis(size, math.floor(size * float(scale) + 1e-9), float(scale), region)


def _to_size(size: Size, resized: Size, region: tuple[float, float], crops: bool) -> _Axis:
    is_whole = size == resized and region == (0, 1)
    if not is_static([size, resized]) and (is_whole or not crops):
        return varying_samples.Axis.to_size(size, resized)
    return sampling.Axis(int(size), int(resized), int(resized) / int(size), region)


def _resize(n: Node) -> Value:
    b, x = n.b, n.value(0)
    mode = n.choice("mode", ("nearest", "linear", "cubic"))
    transform = n.choice("coordinate_transformation_mode", sampling.TRANSFORMS)
    rounding = n.choice("nearest_mode", sampling.ROUNDINGS)
    antialias, exclude = n.flag("antialias"), n.flag("exclude_outside")
    coefficient, outside = n.attribute("cubic_coeff_a"), n.attribute("extrapolation_value")
    cubic = coefficient if mode == "cubic" else None
    crops = transform == "tf_crop_and_resize"
    if mode != "nearest":
        shapes.floats(f"{mode} resizing", x)
    y = x if mode == "nearest" else b.cast(x, DType.f32)
    masks = []
    for index, axis in _axes(n, x, crops).items():
        if isinstance(axis, varying_samples.Axis):
            if axis.above != axis.below and mode == "nearest":
                y = varying_samples.nearest(y, index, axis, transform, rounding)
            elif axis.above != axis.below:
                options = {"antialias": antialias, "exclude_outside": exclude}
                y = varying_samples.filtered(y, index, axis, transform, cubic=cubic, **options)
            continue
        positions = axis.positions(transform)
        inside = (positions >= 0) & (positions <= axis.size - 1)
        if crops and not inside.all():
            masks.append(along(x, index, inside, DType.i1))
        if mode == "nearest" or np.array_equal(positions, np.arange(axis.size)):
            y = take(y, index, sampling.nearest(positions, axis, rounding))
            continue
        taps = sampling.taps(
            positions,
            axis.size,
            cubic=cubic,
            shrink=min(axis.scale, 1) if antialias else 1,
            exclude_outside=exclude,
        )
        terms = [
            take(y, index, sources) * along(x, index, weights, DType.f32)
            for sources, weights in zip(*taps, strict=True)
            if weights.any()
        ]
        y = functools.reduce(b.add, terms)
    if masks:
        y = b.select(functools.reduce(b.and_, masks), y, outside)
    return b.cast(y, x.dtype)


TRANSLATORS: dict[str, Translator] = {"Resize": _resize}
