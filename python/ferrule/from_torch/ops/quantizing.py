"""The ops of `quantized_decomposed`, which exported models use to convert between floats and codes.

PyTorch multiplies by the inverse of a scale, which may round otherwise than a division.
"""

import numpy as np

from ferrule.composites.axes import replaced
from ferrule.composites.quantizing import dequantize, known_zero_point, over_blocks, quantize
from ferrule.from_torch.ops.table import Call, Operand, translates
from ferrule.net import DType, Value

_OVERLOADS = ("", ".tensor", ".tensor2")


def zero_point(call: Call, zero: Operand | None) -> Value | None:
    """There is none if it is known to be 0."""
    if isinstance(zero, Value):
        return known_zero_point(call.net, call.known[zero]) if zero in call.known else zero
    return call.widen(zero) if zero else None


def _zero_point_of(call: Call, codes: Value, zero: Operand | None) -> Value | None:
    """A known one takes the type of the codes if that holds it, which tells the compiler its range."""
    if isinstance(zero, Value) and zero in call.known and codes.dtype in (DType.i8, DType.ui8):
        known = call.known[zero]
        if known.dtype.kind in "iuf" and np.isin(known, np.arange(256).astype(codes.dtype.numpy)).all():
            return known_zero_point(call.net, known.astype(codes.dtype.numpy))
    return zero_point(call, zero)


def along_axis(parameter: Value, x: Value, axis: int) -> Value:
    """A scale or a zero point, for the tensor or for each index of an axis, as it broadcasts against `x`."""
    shape = [] if parameter.size == 1 else replaced([1] * x.rank, axis, x.shape[axis])
    return parameter.builder.reshape(parameter, shape)


def _to_codes(call: Call, scaled: Value, zero: Value | None, low: Operand, high: Operand) -> Value:
    """Even float8 codes are whole numbers."""
    net = call.net
    if call.dtype.is_float8:
        scaled = net.round(scaled)
    if isinstance(low, int) and isinstance(high, int):
        return quantize(scaled, zero, call.dtype, (low, high))
    codes = net.round(scaled) if zero is None else net.round(scaled) + call.widen(zero)
    least, most = (net.reshape(call.widen(bound), ()) for bound in (low, high))
    return quantize(net.min(net.max(codes, least), most), None, call.dtype)


@translates(*(f"quantized_decomposed::quantize_per_tensor{overload}" for overload in _OVERLOADS))
def _quantize_tensor(
    call: Call, x: Value, scale: Value | float, zero: Operand, low: Operand, high: Operand, _dtype: object
) -> Value:
    return _quantize_channels(call, x, scale, zero, 0, low, high, _dtype)


@translates("quantized_decomposed::quantize_per_channel")
def _quantize_channels(
    call: Call,
    x: Value,
    scale: Value | float,
    zero: Operand,
    axis: int,
    low: Operand,
    high: Operand,
    _dtype: object,
) -> Value:
    inverse = (
        1 / along_axis(call.widen(scale), x, axis) if isinstance(scale, Value) else call.widen(1 / scale)
    )
    point = zero_point(call, zero)
    return _to_codes(call, call.widen(x) * inverse, point and along_axis(point, x, axis), low, high)


@translates(*(f"quantized_decomposed::dequantize_per_tensor{overload}" for overload in _OVERLOADS))
def _dequantize_tensor(
    call: Call, codes: Value, scale: Operand, zero: Operand, *_range_and_types: object
) -> Value:
    return _dequantize_channels(call, codes, scale, zero, 0)


@translates("quantized_decomposed::dequantize_per_channel")
def _dequantize_channels(
    call: Call, codes: Value, scale: Operand, zero: Operand | None, axis: int, *_range_and_types: object
) -> Value:
    point = _zero_point_of(call, codes, zero)
    return call.promote(
        dequantize(
            codes, along_axis(call.widen(scale), codes, axis), point and along_axis(point, codes, axis)
        )
    )


@translates("quantized_decomposed::quantize_per_token")
def _quantize_tokens(
    call: Call, x: Value, scale: Value, zero: Value, low: int, high: int, _dtype: object
) -> Value:
    return _quantize_shifted(call, x, scale, zero_point(call, zero), low, high)


def _quantize_shifted(call: Call, x: Value, scale: Value, zero: Value | None, low: int, high: int) -> Value:
    """The zero point is added before the rounding, and each step is rounded to the type of its operands."""

    def rounded(y: Value, *operands: Value) -> Value:
        is_narrow = all(each.dtype is scale.dtype or each.dtype.is_integer for each in operands)
        return call.widen(call.promote(y, scale.dtype)) if is_narrow else y

    scaled = rounded(call.widen(x) * rounded(1 / call.widen(scale)), x)
    return _to_codes(
        call, scaled if zero is None else rounded(scaled + call.widen(zero), x, zero), None, low, high
    )


@translates("quantized_decomposed::dequantize_per_token")
def _dequantize_tokens(
    call: Call, codes: Value, scale: Value, zero: Value, *_range_and_types: object
) -> Value:
    return call.promote(dequantize(codes, scale, _zero_point_of(call, codes, zero)))


def _by_groups(parameter: Value, x: Value, group: int) -> Value:
    """A group that is longer than a row is the row."""
    if not parameter.rank:
        return parameter
    groups = (x.shape[-1] + group - 1) // group
    return over_blocks(parameter.builder.reshape(parameter, (*x.shape[:-1], groups)), -1, group, x.shape[-1])


@translates("quantized_decomposed::quantize_per_channel_group")
def _quantize_groups(
    call: Call, x: Value, scale: Value, zero: Value, low: int, high: int, _dtype: object, group: int
) -> Value:
    point = zero_point(call, zero)
    return _quantize_shifted(
        call, x, _by_groups(scale, x, group), point and _by_groups(point, x, group), low, high
    )


@translates("quantized_decomposed::dequantize_per_channel_group")
def _dequantize_groups(
    call: Call,
    codes: Value,
    scale: Value,
    zero: Value | None,
    _low: int,
    _high: int,
    _dtype: object,
    group: int,
    _result: object,
) -> Value:
    point = _zero_point_of(call, codes, zero)
    return call.promote(
        dequantize(codes, _by_groups(scale, codes, group), point and _by_groups(point, codes, group))
    )


@translates("quantized_decomposed::convert_element_type.no_fuse")
def _convert(call: Call, x: Value, _dtype: object) -> Value:
    return call.promote(x)
