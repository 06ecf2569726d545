"""Fake quantisation, which rounds floats to the numbers that codes stand for."""

from typing import Any

from ferrule.composites.quantizing import dequantize, quantize
from ferrule.from_torch.ops.quantizing import along_axis, zero_point
from ferrule.from_torch.ops.table import Call, Operand, translates
from ferrule.from_torch.quantized_modules import OBSERVER_IS_ON
from ferrule.net import DType, Value
from ferrule.net.shapes import require


def _round_trip(
    call: Call,
    x: Value,
    scale: Operand,
    zero: Value | None,
    axis: int,
    low: int,
    high: int,
    *,
    is_whole: bool = True,
) -> tuple[Value, Value]:
    """The result, and where it was not clamped. Unless `is_whole`, the zero point is added first."""
    net, step, zero = call.net, along_axis(call.widen(scale), x, axis), zero and along_axis(zero, x, axis)
    scaled = call.widen(x) * (1 / step)
    shift = zero if is_whole else None
    if zero is not None and not is_whole:
        scaled += call.widen(zero)
    exact = net.round(scaled) if shift is None else net.round(scaled) + call.widen(shift)
    holders = [each for each in (DType.i8, DType.ui8) if each.limits[0] <= low and high <= each.limits[1]]
    codes = (
        quantize(scaled, shift, holders[0], (low, high)) if holders else net.clamp(exact, min=low, max=high)
    )
    is_inside = net.compare("ge", exact, low) & net.compare("le", exact, high)
    return call.promote(dequantize(codes, step, zero)), is_inside


@translates("fake_quantize_per_tensor_affine_cachemask")
def _per_tensor(
    call: Call, x: Value, scale: Operand, zero: Operand, low: int, high: int
) -> tuple[Value, Value]:
    whole = _rounded(zero) if isinstance(zero, Value) else zero
    return _round_trip(call, x, scale, zero_point(call, whole), 0, low, high)


def _rounded(zero: Value) -> Value:
    return zero.builder.round(zero) if zero.dtype.is_float else zero


@translates("fake_quantize_per_channel_affine_cachemask", "quantized_decomposed::fake_quant_per_channel")
def _per_channel(call: Call, x: Value, scale: Value, zero: Value, axis: int, low: int, high: int) -> Any:
    if call.name == "fake_quant_per_channel":
        whole = call.promote(zero, DType.i32) if zero.dtype.is_float else zero
        return _round_trip(call, x, scale, zero_point(call, whole), axis, low, high)[0]
    return _round_trip(
        call, x, scale, zero_point(call, zero), axis, low, high, is_whole=not zero.dtype.is_float
    )


@translates("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def _if_enabled(
    call: Call, x: Value, scale: Value, zero: Value, enabled: Value, low: int, high: int
) -> tuple[Value, Value]:
    y, is_inside = _per_tensor(call, x, scale, zero, low, high)
    if enabled in call.known and call.known[enabled].all():
        return y, is_inside
    is_off = call.net.compare("eq", call.net.reshape(call.widen(enabled), ()), 0)
    return call.net.select(is_off, x, y), is_inside | is_off


@translates("_fake_quantize_learnable_per_channel_affine")
def _learnable_per_channel(
    call: Call, x: Value, scale: Value, zero: Value, axis: int, low: int, high: int, _gradient_factor: float
) -> Value:
    whole = call.net.clamp(call.net.round(call.widen(zero)), min=low, max=high)
    return _round_trip(call, x, scale, whole, axis, low, high)[0]


@translates("_fake_quantize_learnable_per_tensor_affine")
def _learnable_per_tensor(
    call: Call, x: Value, scale: Value, zero: Value, low: int, high: int, gradient_factor: float
) -> Value:
    return _learnable_per_channel(call, x, scale, zero, 0, low, high, gradient_factor)


@translates("_fused_moving_avg_obs_fq_helper_functional")
def _with_observer(
    call: Call,
    x: Value,
    observes: Value,
    quantizes: Value,
    least: Value,
    most: Value,
    scale: Value,
    zero: Value,
    _momentum: float,
    low: int,
    high: int,
    axis: int,
    *_scheme: bool,
) -> tuple[Value, ...]:
    """With its observer off, it leaves its statistics and parameters as they are."""
    require(observes in call.known and quantizes in call.known, "its switches must be buffers or constants")
    require(not call.known[observes].any(), OBSERVER_IS_ON)
    if call.known[quantizes].any():
        y, is_inside = _round_trip(call, x, scale, zero, axis, low, high)
    else:
        y, is_inside = x, call.net.broadcast(call.net.constant(True), x.shape)
    return y, is_inside, least, most, scale, zero
