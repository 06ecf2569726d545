"""Conversions between floats and codes, with scales and zero points."""

import onnx

from ferrule.composites.axes import replaced
from ferrule.composites.quantizing import dequantize, known_zero_point, over_blocks, packed_constant, quantize
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import FOUR_BITS, Tensor, code_of, dtype_of, holder_of
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require

_FOUR_BIT_LIMITS: dict[int, tuple[float, float]] = {
    onnx.TensorProto.INT4: (-8, 7),
    onnx.TensorProto.UINT4: (0, 15),
}


def zero_point(n: Node, index: int) -> Value | None:
    """There is none if the input is left out, or known to be 0."""
    if (known := n.known(index)) is None:
        return n.optional(index)
    require(known.size > 0, "the zero point is empty")
    return known_zero_point(n.b, known.astype(holder_of(code_of(known)).numpy))


def _spread(n: Node, parameter: Value, role: str) -> Value:
    """A scale or zero point, which is for the whole tensor, for each index of an axis, or for each block."""
    shape, axis, block = n.tensor(0).shape, n.attribute("axis"), n.attribute("block_size", 0)
    if parameter.size == 1:
        return n.b.reshape(parameter, ())
    axis = shapes.axis(axis, len(shape))
    if not block:
        n.parameters((shape[axis],), **{role: parameter})
        return n.b.reshape(parameter, replaced([1] * len(shape), axis, -1))
    n.parameters(tuple(replaced(shape, axis, (shape[axis] + block - 1) // block)), **{role: parameter})
    return over_blocks(parameter, axis, block, shape[axis])


def _parameters(n: Node) -> tuple[Value, Value | None]:
    zero = zero_point(n, 2)
    return _spread(n, n.value(1), "scale"), zero and _spread(n, zero, "zero point")


def _quantize(n: Node) -> Value:
    b, x, (scale, zero), saturates = n.b, n.value(0), _parameters(n), n.choice("saturate", (1, 0))
    code = n.attribute("output_dtype") or (n.code(2) if n.has(2) else onnx.TensorProto.UINT8)
    dtype = holder_of(code)
    precision = dtype_of(n.attribute("precision") or code_of(scale))
    require(precision.is_float, "it needs a scale that is a float")
    dividend, divisor = (b.cast(b.cast(each, precision), DType.f32) for each in (x, scale))
    scaled = b.cast(b.cast(dividend / divisor, precision), DType.f32)
    if dtype.is_float8 and not saturates:
        return b.cast(scaled if zero is None else scaled + b.cast(zero, DType.f32), dtype)
    return quantize(scaled, zero, dtype, _FOUR_BIT_LIMITS.get(code))


def _dequantize(n: Node) -> Value:
    known, (scale, zero) = n.known(0), _parameters(n)
    codes = packed_constant(n.b, known) if known is not None and code_of(known) in FOUR_BITS else n.value(0)
    return n.b.cast(dequantize(codes, scale, zero), dtype_of(n.attribute("output_dtype") or code_of(scale)))


def _dynamic_quantize(n: Node) -> list[Tensor]:
    """A tensor of zeros gets a scale of 1, as in ONNX Runtime. The standard's formula gives 0 / 0."""
    b, x = n.b, n.value(0)
    low, high = (
        b.binary(kind, b.reduce(kind, x, range(x.rank)) if x.rank else x, 0) for kind in ("min", "max")
    )
    scale = b.select(b.compare("eq", low, high), 1, (high - low) / 255)
    zero = b.quantize(-low / scale, DType.ui8)
    return [quantize(x / scale, zero, DType.ui8), scale, zero]


TRANSLATORS: dict[str, Translator] = {
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
    "QuantizeLinear": _quantize,
}
