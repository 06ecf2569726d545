"""Interpolation, one axis at a time."""

import functools
import operator
from typing import Any

import numpy as np
import torch

from ferrule.from_torch.ops.axes import along, replaced, take
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Array, DType, Value


def _coefficients(call: Call, x: Value, axis: int, options: list[bool], scales: list[float] | None) -> Array:
    """The share of each old position in each new one.

    PyTorch's rounding of coordinates has many special cases, so its own op resizes an identity matrix.
    """
    old, ones = x.shape[axis], [1] * (x.rank - 2)
    identity = torch.eye(old, dtype=torch.float32, device="cpu").view(1, old, *replaced(ones, axis - 2, old))
    sizes = None if scales else replaced(ones, axis - 2, call.shape[axis])
    factors = scales and [scale if each == axis else 1.0 for each, scale in enumerate(scales, 2)]
    op: Any = call.node.target
    return np.asarray(op(identity, sizes, *options, factors).reshape(old, -1).T)


@translates(
    *(f"upsample_nearest{n}d.vec" for n in "123"), *(f"_upsample_nearest_exact{n}d.vec" for n in "123")
)
def _nearest(call: Call, x: Value, _sizes: list[int] | None, scales: list[float] | None) -> Value:
    for axis in range(2, x.rank):
        x = take(x, axis, _coefficients(call, x, axis, [], scales).argmax(1))
    return x


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def _linear(
    call: Call, x: Value, _sizes: list[int] | None, align_corners: bool, scales: list[float] | None
) -> Value:
    x = call.widen(x)
    for axis in range(2, x.rank):
        shares = _coefficients(call, x, axis, [align_corners], scales)
        rows, first, counts = np.arange(len(shares)), (shares != 0).argmax(1), (shares != 0).sum(1)
        terms = []
        for tap in range(counts.max()):
            positions = first + np.minimum(tap, counts - 1)
            weights = np.where(tap < counts, shares[rows, positions], 0)
            terms.append(take(x, axis, positions) * along(x, axis, weights, DType.f32))
        x = functools.reduce(operator.add, terms)
    return call.promote(x)
