"""Ops that make a tensor from numbers. They are evaluated at import, unless a size among those varies."""

from ferrule.from_torch.ops.table import Call, Number, translates
from ferrule.net import DType, Extent, Value
from ferrule.net.shapes import require


@translates("full", "full_like", "fill.Scalar")
def _full(call: Call, _shape: object, value: Number, *_type_and_place: object) -> Value:
    return call.net.broadcast(call.promote(value), call.shape)


@translates("scalar_tensor")
def _scalar(call: Call, value: Number, *_type_and_place: object) -> Value:
    return call.promote(value)


@translates("empty.memory_format", "empty_strided", "empty_permuted")
def _empty(call: Call, *_shape_type_and_place: object) -> Value:
    return _full(call, call.shape, 0)


@translates("arange.start_step")
def _arange(call: Call, start: Number, _end: Number, step: Number, *_type_and_place: object) -> Value:
    if isinstance(start, int | Extent) and isinstance(step, int) and step == 1:
        return call.promote(call.net.iota(call.shape, 0, DType.i64, start=start))
    is_whole = isinstance(start, int | Extent) and isinstance(step, int | Extent)
    require(is_whole or call.dtype.is_float, "it rounds fractions to integers")
    dtype = DType.i64 if is_whole else DType.f32
    steps = call.promote(call.net.iota(call.shape, 0, DType.i64), dtype)
    return call.promote(steps * call.promote(step, dtype) + call.promote(start, dtype))
