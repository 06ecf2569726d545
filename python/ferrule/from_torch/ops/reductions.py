"""Reductions, scans and softmax. An op's `dtype` argument shows in the type of its result."""

import math

import numpy as np
import torch

from ferrule.from_torch.ops.axes import along, narrow, replaced
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require

Dims = list[int] | int | None

_LARGEST_EXACT_F32 = 1 << 24
_STEPS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_KINDS = {"amax": "max", "amin": "min", "any": "max", "all": "min"}


def _axes(x: Value, dims: Dims) -> list[int]:
    """No dimension means all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [dim % x.rank for dim in listed] if x.rank else []


def _reduce(kind: str, x: Value, axes: list[int]) -> Value:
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
    counts = x.dtype is DType.i1 and kind == "sum" and call.dtype.is_integer and x.size <= _LARGEST_EXACT_F32
    x = call.widen(x) if counts else call.promote(x)
    return call.net.reshape(call.promote(_reduce(kind, x, axes)), call.shape)


def _first_position(call: Call, kind: str, x: Value, axis: int) -> Value:
    """Of the largest or smallest element, or of a NaN if there is one."""
    net, size = call.net, x.shape[axis]
    require(size <= _LARGEST_EXACT_F32, f"a dimension of {size} is too long")
    x = x if x.dtype.is_integer else call.widen(x)
    found = net.compare("eq", x, _reduce(kind, x, [axis])) | net.compare("ne", x, x)
    positions = net.select(found, along(x, axis, np.arange(size), DType.f32), size)
    return net.reshape(net.cast(_reduce("min", positions, [axis]), DType.i64), call.shape)


@translates("argmax", "argmin")
def _argmax(call: Call, x: Value, dim: int | None, _keepdim: bool) -> Value:
    if dim is None or x.rank == 0:
        x, dim = call.net.reshape(x, [-1]), 0
    return _first_position(call, call.name.removeprefix("arg"), x, dim)


@translates("max.dim", "min.dim")
def _max_with_position(call: Call, x: Value, dim: int, _keepdim: bool) -> tuple[Value, Value]:
    x = call.net.reshape(x, x.shape or [1])
    return _reduction(call, x, dim), _first_position(call, call.name, x, dim)


@translates("var.correction", "std.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dims: Dims, correction: float | None, _keepdim: bool
) -> Value | tuple[Value, Value]:
    x, axes = call.widen(x), _axes(x, dims)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    mean = _reduce("mean", x, axes)
    deviation = x - mean
    variance = _reduce("sum", deviation * deviation, axes) / max(freedom, 0)
    spread = call.net.sqrt(variance) if call.name == "std" else variance
    spread, mean = (call.net.reshape(call.promote(each), call.shape) for each in (spread, mean))
    return (spread, mean) if call.name == "var_mean" else spread


@translates("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: Dims, *_keepdim_dtype: object) -> Value:
    net, x, axes = call.net, call.widen(x), _axes(x, dims)
    require(order != 0, "the order 0 is not supported")
    if order == 2:
        norm = net.sqrt(_reduce("sum", x * x, axes))
    elif math.isinf(order):
        norm = _reduce("max" if order > 0 else "min", net.abs(x), axes)
    else:
        norm = _reduce("sum", net.abs(x) ** order, axes) ** (1 / order)
    return net.reshape(call.promote(norm), call.shape)


@translates("cumsum")
def _cumsum(call: Call, x: Value, dim: int, _dtype: torch.dtype | None) -> Value:
    """Each step doubles the number of elements in a sum."""
    x, reach = call.promote(x), 1
    x = call.widen(x) if x.dtype.is_float else x
    while x.rank and reach < x.shape[dim]:
        x += call.net.pad(x, replaced([0] * x.rank, dim, reach), replaced([0] * x.rank, dim, -reach))
        reach *= 2
    return call.promote(x)


@translates("_softmax", "_log_softmax")
def _softmax(call: Call, x: Value, dim: int, _half_to_float: bool) -> Value:
    return call.net.softmax(call.promote(x), [dim], log=call.name == "_log_softmax")
