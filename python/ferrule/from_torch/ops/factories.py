"""Ops that make a tensor from numbers. They are evaluated at import, unless a size among those varies."""

from ferrule.from_torch.ops.table import Call, Number, translates
from ferrule.net import DType, Extent, Size, Value
from ferrule.net.extent import maximum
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
    is_whole = all(isinstance(each, int | Extent) for each in (start, step))
    dtype = DType.i64 if is_whole or call.dtype.is_integer else DType.f32
    if step == 1 and isinstance(start, int | Extent):
        return call.promote(call.net.iota(call.shape, 0, DType.i64, start=start))
    steps = call.promote(call.net.iota(call.shape, 0, DType.i64), dtype)
    return call.promote(steps * call.promote(step, dtype) + call.promote(start, dtype))


@translates("linspace")
def _linspace(call: Call, start: Number, end: Number, count: Size, *_type_and_place: object) -> Value:
    """As in PyTorch, the second half counts back from the end."""
    require(call.dtype.is_float, "its integers are rounded from doubles")
    net, places = call.net, call.net.iota(call.shape, 0)
    first, last = call.widen(start), call.widen(end)
    step = (last - first) / maximum(count - 1, 1)
    rising, falling = first + step * call.widen(places), last - step * call.widen(count - 1 - places)
    return call.promote(net.select(net.compare("lt", places, maximum(count // 2, 1)), rising, falling))
