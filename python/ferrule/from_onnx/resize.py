"""Resize, one axis at a time."""

import functools
import math
from fractions import Fraction

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.from_onnx import sampling
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require


def _floats(n: Node, index: int) -> list[float]:
    return [float(entry) for entry in n.constant(index).flat] if n.has(index) else []


def _intended(scale: float) -> float:
    """The simple fraction that an f32 scale stands for, so that 10 * 0.7 is 7, as its author meant."""
    fraction = float(Fraction(scale).limit_denominator(1000))
    return fraction if np.float32(fraction) == np.float32(scale) else scale


def _axes(n: Node, x: Value, crops: bool) -> dict[int, sampling.Axis]:
    axes = shapes.axes(n.attribute("axes", range(x.rank)), x.rank)
    before = [x.shape[axis] for axis in axes]
    scales, sizes = [_intended(scale) for scale in _floats(n, 2)], n.ints(3)
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    policy = n.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"))
    if crops:
        require(not scales, "tf_crop_and_resize is supported only with sizes")
        roi = _floats(n, 1)
    else:
        roi = [0.0] * len(axes) + [1.0] * len(axes)
        if n.has(1):
            n.tensor(1)
    if scales:
        sizes = [math.floor(size * scale + 1e-9) for size, scale in zip(before, scales, strict=True)]
    else:
        scales = [after / size for size, after in zip(before, sizes, strict=True)]
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [math.floor(size * scales[0] + 0.5) for size in before]
    require(min(sizes) > 0, "empty tensors are not supported")
    regions = zip(roi[: len(axes)], roi[len(axes) :], strict=True)
    return dict(zip(axes, map(sampling.Axis, before, sizes, scales, regions), strict=True))


def _resize(n: Node) -> Value:
    b, x = n.b, n.value(0)
    mode = n.choice("mode", ("nearest", "linear", "cubic"))
    transform = n.choice("coordinate_transformation_mode", sampling.TRANSFORMS)
    rounding = n.choice("nearest_mode", sampling.ROUNDINGS)
    antialias, exclude = n.flag("antialias"), n.flag("exclude_outside")
    cubic, outside = n.attribute("cubic_coeff_a"), n.attribute("extrapolation_value")
    crops = transform == "tf_crop_and_resize"
    if mode != "nearest":
        shapes.floats(f"{mode} resizing", x)
    y = x if mode == "nearest" else b.cast(x, DType.f32)
    masks = []
    for index, axis in _axes(n, x, crops).items():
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
            cubic=cubic if mode == "cubic" else None,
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
