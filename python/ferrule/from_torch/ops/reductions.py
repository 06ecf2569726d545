"""Reductions, scans and softmax. An op's `dtype` argument shows in the type of its result."""

import math

import torch

from ferrule.composites.axes import replaced
from ferrule.composites.indexing import on_every_axis, read
from ferrule.composites.ranking import top_k
from ferrule.composites.reductions import moments, reduce, scan
from ferrule.from_torch.ops.table import Call, Number, translates
from ferrule.net import DType, Size, Value
from ferrule.net.extent import product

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
    # For uint8, `any` and `all` give uint8.
    x = call.promote(x, DType.i1 if call.name in ("any", "all") else None)
    return call.net.reshape(call.promote(reduce(kind, x, axes)), call.shape)


@translates("argmax", "argmin")
def _argmax(call: Call, x: Value, dim: int | None, _keepdim: bool) -> Value:
    if dim is None or x.rank == 0:
        x, dim = call.net.reshape(x, [-1]), 0
    return call.net.reshape(call.net.argmax(x, dim, smallest=call.name == "argmin"), call.shape)


@translates("max.dim", "min.dim")
def _max_with_position(call: Call, x: Value, dim: int, _keepdim: bool) -> tuple[Value, Value]:
    x = call.net.reshape(x, x.shape or [1])
    place = call.net.argmax(x, dim, smallest=call.name == "min")
    return _reduction(call, x, dim), call.net.reshape(place, call.shape)


@translates("topk")
def _topk(call: Call, x: Value, count: Size, dim: int, largest: bool, _sorted: bool) -> list[Value]:
    found = top_k(call.net.reshape(x, x.shape or [1]), count, dim, largest=largest)
    return [call.net.reshape(each, call.shape) for each in found]


@translates("sort")
def _sort(call: Call, x: Value, dim: int, descending: bool) -> list[Value]:
    return _topk(call, x, (x.shape or [1])[dim], dim, descending, True)


@translates("sort.stable")
def _stable_sort(call: Call, x: Value, _stable: bool | None, dim: int, descending: bool) -> list[Value]:
    return _sort(call, x, dim, descending)


@translates("var.correction", "std.correction", "var_mean.correction")
def _variance(
    call: Call, x: Value, dims: Dims, correction: Number | None, _keepdim: bool
) -> Value | tuple[Value, Value]:
    axes = axes_of(x, dims)
    mean, variance = moments(x, axes)
    count, correction = product(x.shape[axis] for axis in axes), 1 if correction is None else correction
    if not isinstance(count, int) or not isinstance(correction, int | float):
        variance *= call.widen(count) / call.net.max(call.widen(count) - call.widen(correction), 0)
    elif correction:
        variance *= count / (count - correction) if count > correction else math.inf
    spread = call.net.sqrt(variance) if call.name == "std" else variance
    spread, mean = (call.net.reshape(call.promote(each), call.shape) for each in (spread, mean))
    return (spread, mean) if call.name == "var_mean" else spread


@translates("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: Dims, *_keepdim_dtype: object) -> Value:
    net, x, axes = call.net, call.widen(x), axes_of(x, dims)
    if order == 0:
        norm = reduce("sum", call.widen(net.compare("ne", x, 0)), axes)
    elif order == 2:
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


@translates("cummax", "cummin")
def _running_extreme(call: Call, x: Value, dim: int) -> list[Value]:
    """The last of equal extremes counts. Reading the values at their indices gives them a gradient."""
    net, x = call.net, call.net.reshape(x, x.shape or [1])
    keys = net.cast(x, DType.i32) if x.dtype is DType.i1 else x
    extremes = net.scan(call.name.removeprefix("cum"), keys, dim)
    leads = net.compare("eq", keys, extremes) | net.compare("ne", keys, keys)
    places = net.iota(replaced([1] * x.rank, dim, x.shape[dim]), dim)
    indices = net.cast(net.scan("max", net.select(leads, places, 0), dim), DType.i64)
    return [net.reshape(each, call.shape) for each in (read(x, on_every_axis(x, indices, dim)), indices)]


@translates("_softmax", "_log_softmax")
def _softmax(call: Call, x: Value, dim: int, _half_to_float: bool) -> Value:
    x = call.net.reshape(call.promote(x), x.shape or [1])
    return call.net.reshape(call.net.softmax(x, [dim], log=call.name == "_log_softmax"), call.shape)
