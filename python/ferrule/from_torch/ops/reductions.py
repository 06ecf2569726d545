"""Reductions, scans and softmax. An op's `dtype` argument shows in the type of its result."""

import math

import torch

from ferrule.composites.ranking import place_of, top_k
from ferrule.composites.reductions import LARGEST_EXACT_F32, moments, reduce, scan
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require

Dims = list[int] | int | None

_KINDS = {"amax": "max", "amin": "min", "any": "max", "all": "min"}


def axes_of(x: Value, dims: Dims) -> list[int]:
    """No dimension means all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [dim % x.rank for dim in listed] if x.rank else []


@translates("sum.dim_IntList", "mean", "mean.dim", "prod", "prod.dim_int", "amax", "amin", "max", "min")
@translates("any", "any.dim", "any.dims", "all", "all.dim", "all.dims")
def _reduction(call: Call, x: Value, dims: Dims | torch.dtype = None, *_keepdim_dtype: object) -> Value:
    kind = _KINDS.get(call.name, call.name)
    axes = axes_of(x, None if isinstance(dims, torch.dtype) else dims)
    if dims == [] and call.name in ("any", "all"):
        axes = []
    counts = x.dtype is DType.i1 and kind == "sum" and call.dtype.is_integer and x.size <= LARGEST_EXACT_F32
    x = call.widen(x) if counts else call.promote(x)
    return call.net.reshape(call.promote(reduce(kind, x, axes)), call.shape)


@translates("argmax", "argmin")
def _argmax(call: Call, x: Value, dim: int | None, _keepdim: bool) -> Value:
    if dim is None or x.rank == 0:
        x, dim = call.net.reshape(x, [-1]), 0
    return call.net.reshape(place_of(call.name.removeprefix("arg"), x, dim), call.shape)


@translates("max.dim", "min.dim")
def _max_with_position(call: Call, x: Value, dim: int, _keepdim: bool) -> tuple[Value, Value]:
    x = call.net.reshape(x, x.shape or [1])
    return _reduction(call, x, dim), call.net.reshape(place_of(call.name, x, dim), call.shape)


@translates("topk")
def _topk(_call: Call, x: Value, count: int, dim: int, largest: bool, _sorted: bool) -> tuple[Value, Value]:
    require(x.rank > 0, "scalars are not supported")
    return top_k(x, count, dim, largest=largest)


@translates("var.correction", "std.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dims: Dims, correction: float | None, _keepdim: bool
) -> Value | tuple[Value, Value]:
    axes = axes_of(x, dims)
    mean, variance = moments(x, axes)
    count = math.prod(x.shape[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    if freedom != count:
        variance *= count / freedom if freedom > 0 else math.inf
    spread = call.net.sqrt(variance) if call.name == "std" else variance
    spread, mean = (call.net.reshape(call.promote(each), call.shape) for each in (spread, mean))
    return (spread, mean) if call.name == "var_mean" else spread


@translates("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: Dims, *_keepdim_dtype: object) -> Value:
    net, x, axes = call.net, call.widen(x), axes_of(x, dims)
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
    x = call.promote(x)
    return scan(call.name.removeprefix("cum"), x, dim) if x.rank else x


@translates("_softmax", "_log_softmax")
def _softmax(call: Call, x: Value, dim: int, _half_to_float: bool) -> Value:
    x = call.net.reshape(call.promote(x), x.shape or [1])
    return call.net.reshape(call.net.softmax(x, [dim], log=call.name == "_log_softmax"), call.shape)
