"""Reductions, scans and softmax. An op's `dtype` argument shows in the type of its result."""

import math

import numpy as np
import torch

from ferrule.from_torch.ops.axes import along, narrow, replaced
from ferrule.from_torch.ops.indexing import on_every_axis, read
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require

Dims = list[int] | int | None

LARGEST_EXACT_F32 = 1 << 24
_MOST_PICKS = 32
_STEPS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_KINDS = {"amax": "max", "amin": "min", "any": "max", "all": "min"}


def _axes(x: Value, dims: Dims) -> list[int]:
    """No dimension means all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [dim % x.rank for dim in listed] if x.rank else []


def reduce(kind: str, x: Value, axes: list[int]) -> Value:
    """Keeps the axes. `net.reduce` works in f32, so integers are folded in halves instead."""
    net = x.builder
    if not x.dtype.is_integer:
        wide = x if x.dtype.is_float else net.cast(x, DType.f32)
        return net.cast(net.reduce(kind, wide, axes, keep_dims=True), x.dtype)
    for axis in axes:
        while half := x.shape[axis] // 2:
            folded = net.binary(_STEPS[kind], narrow(x, axis, 0, half), narrow(x, axis, half, half))
            x = net.concat([folded, narrow(x, axis, 2 * half, 1)], axis) if x.shape[axis] % 2 else folded
    return x


@translates("sum.dim_IntList", "mean", "mean.dim", "prod", "prod.dim_int", "amax", "amin", "max", "min")
@translates("any", "any.dim", "any.dims", "all", "all.dim", "all.dims")
def _reduction(call: Call, x: Value, dims: Dims | torch.dtype = None, *_keepdim_dtype: object) -> Value:
    kind = _KINDS.get(call.name, call.name)
    axes = _axes(x, None if isinstance(dims, torch.dtype) else dims)
    if dims == [] and call.name in ("any", "all"):
        axes = []
    counts = x.dtype is DType.i1 and kind == "sum" and call.dtype.is_integer and x.size <= LARGEST_EXACT_F32
    x = call.widen(x) if counts else call.promote(x)
    return call.net.reshape(call.promote(reduce(kind, x, axes)), call.shape)


def _first_position(call: Call, kind: str, x: Value, axis: int) -> Value:
    """Of the largest or smallest element, or of a NaN if there is one."""
    net, size = call.net, x.shape[axis]
    require(size <= LARGEST_EXACT_F32, f"a dimension of {size} is too long")
    x = x if x.dtype.is_integer else call.widen(x)
    found = net.compare("eq", x, reduce(kind, x, [axis])) | net.compare("ne", x, x)
    positions = net.select(found, along(x, axis, np.arange(size), DType.f32), size)
    return net.reshape(net.cast(reduce("min", positions, [axis]), DType.i64), call.shape)


@translates("argmax", "argmin")
def _argmax(call: Call, x: Value, dim: int | None, _keepdim: bool) -> Value:
    if dim is None or x.rank == 0:
        x, dim = call.net.reshape(x, [-1]), 0
    return _first_position(call, call.name.removeprefix("arg"), x, dim)


@translates("max.dim", "min.dim")
def _max_with_position(call: Call, x: Value, dim: int, _keepdim: bool) -> tuple[Value, Value]:
    x = call.net.reshape(x, x.shape or [1])
    return _reduction(call, x, dim), _first_position(call, call.name, x, dim)


@translates("topk")
def _topk(call: Call, x: Value, count: int, dim: int, largest: bool, _sorted: bool) -> tuple[Value, Value]:
    """Picks one element a round. NaN is larger than any number, and of equal elements the first wins."""
    require(x.rank > 0, "scalars are not supported")
    require(count <= _MOST_PICKS, f"k is {count}, and the most is {_MOST_PICKS}")
    require(x.dtype.is_float, "integers are not supported")
    net, size = call.net, x.shape[dim]
    require(size <= LARGEST_EXACT_F32, f"a dimension of {size} is too long")
    is_nan, places = net.compare("ne", x, x), along(x, dim, np.arange(size), DType.f32)
    key, free, picks = x if largest else -x, net.constant(True), []
    for _ in range(count):
        numbers = free & ~is_nan
        best = numbers & net.compare("eq", key, reduce("max", net.select(numbers, key, -math.inf), [dim]))
        number, nan = (reduce("min", net.select(each, places, size), [dim]) for each in (best, free & is_nan))
        first, second = (nan, number) if largest else (number, nan)
        picks.append(net.select(net.compare("lt", first, size), first, second))
        free &= net.compare("ne", places, picks[-1])
    positions = net.cast(net.concat(picks, dim), DType.i64)
    return read(call, x, on_every_axis(positions, dim)), positions


@translates("var.correction", "std.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dims: Dims, correction: float | None, _keepdim: bool
) -> Value | tuple[Value, Value]:
    x, axes = call.widen(x), _axes(x, dims)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    mean = reduce("mean", x, axes)
    deviation = x - mean
    variance = reduce("sum", deviation * deviation, axes) / max(freedom, 0)
    spread = call.net.sqrt(variance) if call.name == "std" else variance
    spread, mean = (call.net.reshape(call.promote(each), call.shape) for each in (spread, mean))
    return (spread, mean) if call.name == "var_mean" else spread


@translates("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: Dims, *_keepdim_dtype: object) -> Value:
    net, x, axes = call.net, call.widen(x), _axes(x, dims)
    require(order != 0, "the order 0 is not supported")
    if order == 2:
        norm = net.sqrt(reduce("sum", x * x, axes))
    elif math.isinf(order):
        norm = reduce("max" if order > 0 else "min", net.abs(x), axes)
    else:
        norm = reduce("sum", net.abs(x) ** order, axes) ** (1 / order)
    return net.reshape(call.promote(norm), call.shape)


@translates("cumsum", "cumprod")
def _cumulative(call: Call, x: Value, dim: int, _dtype: torch.dtype | None) -> Value:
    """Each step doubles the number of elements in a sum or product."""
    x, reach = call.promote(x), 1
    x = call.widen(x) if x.dtype.is_float else x
    while x.rank and reach < x.shape[dim]:
        low, high = (replaced([0] * x.rank, dim, amount) for amount in (reach, -reach))
        x = x + call.net.pad(x, low, high) if call.name == "cumsum" else x * call.net.pad(x, low, high, 1)
        reach *= 2
    return call.promote(x)


@translates("_softmax", "_log_softmax")
def _softmax(call: Call, x: Value, dim: int, _half_to_float: bool) -> Value:
    x = call.net.reshape(call.promote(x), x.shape or [1])
    y = call.net.log_softmax(x, [dim]) if call.name == "_log_softmax" else call.net.softmax(x, [dim])
    return call.net.reshape(y, call.shape)
