"""Conversions between floats and codes of 8 bits or fewer, in the forms that the compiler recognises."""

import numpy as np

from ferrule.composites.axes import narrow, remap_axis
from ferrule.net import Array, Builder, DType, Size, Value


def quantize(
    scaled: Value, zero: Value | None, dtype: DType, limits: tuple[float, float] | None = None
) -> Value:
    """The codes of floats that are already divided by their scale. `limits` may narrow the type's range."""
    net = scaled.builder
    if zero is not None:
        # Rounding comes first, since an odd zero point would send a tie the other way.
        scaled = (scaled if dtype.is_float8 else net.round(scaled)) + net.cast(zero, scaled.dtype)
    if limits not in (None, dtype.limits):
        scaled = net.clamp(scaled, min=limits[0], max=limits[1])
    return net.cast(net.round(scaled), dtype) if dtype is DType.i32 else net.quantize(scaled, dtype)


def centered(codes: Value, zero: Value | None, dtype: DType) -> Value:
    """The codes less their zero point, in a type that holds the difference."""
    net = codes.builder
    return net.cast(codes, dtype) if zero is None else net.cast(codes, dtype) - net.cast(zero, dtype)


def dequantize(codes: Value, scale: Value, zero: Value | None = None) -> Value:
    """The numbers that the codes stand for, in f32."""
    return centered(codes, zero, DType.f32) * codes.builder.cast(scale, DType.f32)


def known_zero_point(net: Builder, zero: Array) -> Value | None:
    """A constant, which is a scalar if all entries are equal. There is none if they are all 0."""
    if not (zero == zero.flat[0]).all():
        return net.constant(zero)
    return net.constant(zero.flat[0]) if zero.flat[0] else None


def over_blocks(parameter: Value, axis: int, block: int, size: Size) -> Value:
    """Repeats each scale or zero point for its block of an axis. The last block may be short."""
    return remap_axis(parameter, axis, f"i floordiv {block}", size)


def unpack(packed: Value, bits: int, *, signed: bool = False) -> Value:
    """The codes in each byte, lowest bits first, as i32. They lengthen the last axis."""
    net = packed.builder
    wide = net.reshape(net.cast(packed, DType.i32), (*packed.shape, 1))
    shifts = np.arange(0, 8, bits, dtype=np.int32)
    if signed:
        codes = net.shr(net.shl(wide, net.constant(32 - bits - shifts)), 32 - bits)
    else:
        codes = net.shr(wide, net.constant(shifts)) & (1 << bits) - 1
    return net.reshape(codes, (*packed.shape[:-1], packed.shape[-1] * len(shifts)))


def packed_constant(net: Builder, codes: Array) -> Value:
    """4-bit codes as i32. They are stored two to a byte, and each row starts a new byte."""
    rows = np.atleast_1d(codes).astype(np.int8)
    nibbles = np.pad(rows.view(np.uint8) & 15, [(0, 0)] * (rows.ndim - 1) + [(0, rows.shape[-1] % 2)])
    packed = net.constant(nibbles[..., ::2] | nibbles[..., 1::2] << 4)
    unpacked = unpack(packed, 4, signed=codes.dtype.name == "int4")
    return net.reshape(narrow(unpacked, -1, 0, rows.shape[-1]), codes.shape)
