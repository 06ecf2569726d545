"""Interpolation, one axis at a time.

PyTorch's rounding of coordinates has many special cases, so its own op is asked for the positions.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ferrule.composites.axes import along, replaced, take
from ferrule.composites.filters import cubic_taps
from ferrule.from_torch.ops.symbolic_resizing import Stretch, cubic, linear, nearest
from ferrule.from_torch.ops.table import Call, translates
from ferrule.from_torch.tensors import shape_of
from ferrule.net import Array, DType, Size, Value
from ferrule.net.extent import condition, is_static, product
from ferrule.net.shapes import require

Factors = list[float] | None

# Up to here, an interpolated position is within half an element in f32.
_LONGEST_AXIS = 1 << 20
_ONLY_FLOATS = "integers can only be resized to the nearest; convert the image with float() first"


def _resized(call: Call, axis: int, geometry: Sequence[object], line: Array) -> Array:
    """What the op makes of a line of numbers along one axis. The other sizes count: they choose a kernel."""
    require(len(line) <= _LONGEST_AXIS, f"a dimension of {len(line)} is too long")
    op: Any = call.node.target
    shape = shape_of(call.node.all_input_nodes[0].meta["val"])
    probe = torch.from_numpy(line.astype(np.float32)).view(replaced([1] * len(shape), axis, -1))
    result = op(probe.expand(1, 1, *map(int, shape[2:])).contiguous(), *geometry)
    return np.asarray(result.movedim(axis, 0).flatten(1)[:, 0].numpy())


def _varies(call: Call, x: Value) -> bool:
    return not is_static([*x.shape[2:], *call.shape[2:]])


def _stretched(call: Call, x: Value, factors: Factors, resize: Callable[[Stretch], Value]) -> Value:
    for axis in range(x.rank - 1, 1, -1):
        call.net.assume(condition(">", x.shape[axis], 0))
        x = resize(Stretch(x, axis, call.shape[axis], float(factors[axis - 2]) if factors else None))
    return call.promote(x)


@translates(*(f"upsample_nearest{count}d.vec" for count in (1, 2, 3)))
@translates(*(f"_upsample_nearest_exact{count}d.vec" for count in (1, 2, 3)))
def _nearest(call: Call, x: Value, size: list[Size] | None, factors: Factors) -> Value:
    if _varies(call, x):
        is_exact = "exact" in call.name
        return _stretched(call, x, factors, lambda each: nearest(each, call.shape[2:], exact=is_exact))
    for axis in range(2, x.rank):
        x = take(x, axis, _resized(call, axis, (size, factors), np.arange(int(x.shape[axis]))))
    return x


def _axes(call: Call, x: Value) -> list[int]:
    """Picking along the last axis costs the most, so that is done where the image is smaller."""
    return sorted(range(2, x.rank), reverse=product(call.shape[2:]) > product(x.shape[2:]))


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def _linear(call: Call, x: Value, size: list[Size] | None, aligned: bool, factors: Factors) -> Value:
    require(x.dtype.is_float, _ONLY_FLOATS)
    x, geometry = call.widen(x), (size, aligned, factors)
    if _varies(call, x):
        return _stretched(call, x, factors, functools.partial(linear, aligned=aligned))
    for axis in _axes(call, x):
        old, new = np.arange(int(x.shape[axis])), np.arange(int(call.shape[axis]))
        # Of the three elements around a position, a comb with a tooth at every third picks out one.
        shares = np.stack([_resized(call, axis, geometry, old % 3 == tooth) for tooth in range(3)])
        around = np.rint(_resized(call, axis, geometry, old)).astype(np.int64) + np.array([[-1], [0], [1]])
        used = shares[around % 3, new] != 0
        first, counts = around[used.argmax(0), new], used.sum(0)
        terms = []
        for tap in range(counts.max()):
            # Spare taps share the last one's weight, as a weight of 0 would turn an infinity into NaN.
            positions = first + np.minimum(tap, counts - 1)
            weights = shares[positions % 3, new] / np.where(tap < counts - 1, 1, counts.max() - counts + 1)
            terms.append(take(x, axis, positions) * along(x, axis, weights, DType.f32))
        x = functools.reduce(operator.add, terms)
    return call.promote(x)


@translates("upsample_bicubic2d.vec")
def _cubic(call: Call, x: Value, _size: list[Size] | None, aligned: bool, factors: Factors) -> Value:
    require(x.dtype.is_float, _ONLY_FLOATS)
    x = call.widen(x)
    if _varies(call, x):
        return _stretched(call, x, factors, functools.partial(cubic, aligned=aligned))
    for axis in _axes(call, x):
        old, new = int(x.shape[axis]), int(call.shape[axis])
        step = np.float32(_step(old, new, aligned, factors[axis - 2] if factors else None))
        centres = np.arange(new, dtype=np.float32)
        places = step * centres if aligned else step * (centres + 0.5) - 0.5
        below = np.floor(places).astype(np.int64)
        terms = [
            take(x, axis, (below + tap).clip(0, old - 1)) * along(x, axis, weights, DType.f32)
            for tap, weights in enumerate(cubic_taps(places - below), -1)
        ]
        x = functools.reduce(operator.add, terms)
    return call.promote(x)


def _step(old: int, new: int, aligned: bool, factor: float | None) -> float:
    """The distance in the input between neighbours in the result."""
    return (old - 1) / max(new - 1, 1) if aligned else 1 / factor if factor else old / new


def _filter(call: Call, old: int, new: int, aligned: bool, factor: float | None) -> list[Array]:
    """For each element of the result: the positions near it, their weights, and whether they are read."""
    op: Any = call.node.target
    step = _step(old, new, aligned, factor)
    reach = math.ceil(max(step, 1) * (2 if "cubic" in call.name else 1)) + 1
    positions = ((np.arange(new)[:, None] + 0.5) * step).astype(np.int64) + np.arange(-reach, reach + 1)
    # No window holds two teeth of one of these combs.
    period = min(2 * reach + 1, old)
    combs = torch.arange(old) % period == torch.arange(period).view(1, -1, 1, 1)

    def response(tooth: float) -> Array:
        lines = op(torch.where(combs, tooth, 0.0).float(), [1, new], aligned, None, factor)[0, :, 0].numpy()
        return np.asarray(lines[positions % period, np.arange(new)[:, None]])

    is_read = np.isnan(response(math.nan)) & (positions >= 0) & (positions < old)
    taps = np.argsort(~is_read, stable=True)[:, : is_read.sum(1).max()]
    return [
        np.take_along_axis(each, taps, 1) for each in (positions.clip(0, old - 1), response(1.0), is_read)
    ]


@translates("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa")
def _antialiased(call: Call, x: Value, _size: list[int], aligned: bool, *factors: float | None) -> Value:
    require(x.dtype.is_float, _ONLY_FLOATS)
    net, x = call.net, call.widen(x)
    for axis, factor in zip((2, 3), factors, strict=True):
        if x.shape[axis] != call.shape[axis]:
            positions, weights, is_read = _filter(
                call, int(x.shape[axis]), int(call.shape[axis]), aligned, factor
            )
            shape = replaced([1] * x.rank, axis, *positions.shape)
            terms = take(x, axis, positions) * net.constant(weights.reshape(shape), DType.f32)
            x = net.reduce("sum", net.select(net.constant(is_read.reshape(shape)), terms, 0), [axis + 1])
    return call.promote(x)
