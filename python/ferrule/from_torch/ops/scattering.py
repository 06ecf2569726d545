"""Ops that write at positions which a tensor gives."""

import math
from collections.abc import Sequence

import numpy as np

from ferrule.composites.axes import replaced
from ferrule.composites.division import floor_of_quotient
from ferrule.composites.indexing import Index, as_value, on_every_axis
from ferrule.composites.reductions import NEUTRALS
from ferrule.composites.scattering import write
from ferrule.from_torch.ops.arithmetic import scaled
from ferrule.from_torch.ops.indexing import unsigned_positions
from ferrule.from_torch.ops.table import Call, Operand, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require

_STEPS = {"sum": "sum", "mean": "sum", "prod": "prod", "amax": "max", "amin": "min"}


def _neutral(step: str, dtype: DType) -> float:
    if step in NEUTRALS:
        return NEUTRALS[step]
    if dtype.is_float:
        return -math.inf if step == "max" else math.inf
    limits = np.iinfo(dtype.numpy)
    return limits.min if step == "max" else limits.max


@translates("index_put", "_unsafe_index_put")
def _index_put(call: Call, x: Value, indices: list[Value | None], source: Value, accumulate: bool) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if all(index.dtype in (DType.i32, DType.i64) for index in given.values()):
        return write(x, call.positions(indices), call.promote(source), "sum" if accumulate else None)
    is_fill = len(given) == source.size == 1 and not accumulate
    require(is_fill, "a mask must be the only index, and must be assigned one value")
    ((axis, mask),) = given.items()
    mask = call.net.reshape(call.promote(mask, DType.i1), mask.shape + (1,) * (x.rank - axis - mask.rank))
    return call.net.select(mask, call.net.reshape(call.promote(source), ()), x)


def _combine(
    x: Value, indices: Sequence[Index | None], source: Value, kind: str, include_self: bool
) -> Value:
    """Without `include_self`, an element that is written to does not take part itself."""
    net = x.builder
    if x.dtype is DType.i1:
        kind = {"sum": "amax", "prod": "amin"}.get(kind, kind)
        numbers = _combine(net.cast(x, DType.i32), indices, net.cast(source, DType.i32), kind, include_self)
        return net.cast(numbers, x.dtype)
    step = _STEPS[kind]
    if not include_self:
        x = write(x, indices, net.constant(_neutral(step, x.dtype), x.dtype))
    if kind != "mean":
        return write(x, indices, source, step)
    # As in PyTorch, an integer sum and its count wrap around, and their quotient is rounded down.
    wide = DType.f32 if x.dtype.is_float else x.dtype
    total = write(net.cast(x, wide), indices, net.cast(source, wide), step)
    own = net.broadcast(net.constant(include_self, wide), x.shape)
    count = write(own, indices, net.constant(1, wide), step)
    count = net.select(net.compare("eq", count, 0), 1, count)
    return net.cast(total / count, x.dtype) if x.dtype.is_float else floor_of_quotient(total, count)


def _scatter_into(
    call: Call, x: Value, dim: int, index: Value, source: Operand, kind: str | None, include_self: bool = True
) -> Value:
    net, x = call.net, call.net.reshape(x, x.shape or [1])
    places = unsigned_positions(call, index, x.shape[dim])
    if not index.rank:
        places = (
            places.reshape(1) if isinstance(places, np.ndarray) else net.reshape(as_value(net, places), [1])
        )
    indices = on_every_axis(x, places, dim)
    if isinstance(source, Value) and source.rank:
        source = net.slice(source, [0] * source.rank, places.shape)
    values = call.promote(source)
    y = _combine(x, indices, values, kind, include_self) if kind else write(x, indices, values)
    return net.reshape(y, call.shape)


@translates("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_add")
def _scatter(
    call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None
) -> Value:
    kind = {"add": "sum", "multiply": "prod", None: None}["add" if call.name == "scatter_add" else reduce]
    return _scatter_into(call, x, dim, index, source, kind)


translates("scatter_reduce.two")(_scatter_into)


def _slices(
    call: Call, x: Value, dim: int, index: Value, source: Value
) -> tuple[Value, list[Index | None], Value]:
    x = call.net.reshape(x, x.shape or [1])
    indices = [*[None] * (dim % x.rank), unsigned_positions(call, index, x.shape[dim])]
    return x, indices, call.promote(call.net.reshape(source, replaced(x.shape, dim, *index.shape)))


@translates("index_add", "index_copy")
def _write_slices(call: Call, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    parts = _slices(call, x, dim, index, call.promote(scaled(call, source, alpha)))
    return call.net.reshape(write(*parts, "sum" if call.name == "index_add" else None), call.shape)


@translates("index_reduce")
def _index_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, kind: str, include_self: bool
) -> Value:
    return call.net.reshape(_combine(*_slices(call, x, dim, index, source), kind, include_self), call.shape)
