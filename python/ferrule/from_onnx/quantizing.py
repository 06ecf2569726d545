"""Conversions between floats and bytes with a scale. The layers between them compute in floats."""

import numpy as np
import onnx

from ferrule.composites.axes import remap_axis, replaced
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import code_of, dtype_of
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require


def _spread(n: Node, parameter: Value) -> Value:
    """A scale or zero point, which is for the whole tensor, for each index of an axis, or for each block."""
    shape, axis, block = n.tensor(0).shape, n.attribute("axis"), n.attribute("block_size", 0)
    if parameter.size == 1:
        return n.b.reshape(parameter, ())
    axis = shapes.axis(axis, len(shape))
    if not block:
        n.parameters((shape[axis],), scale=parameter)
        return n.b.reshape(parameter, replaced([1] * len(shape), axis, -1))
    n.parameters(tuple(replaced(shape, axis, -(-shape[axis] // block))), scale=parameter)
    return remap_axis(parameter, axis, f"i floordiv {block}", shape[axis])


def _quantize(n: Node) -> Value:
    b, x, scale, zero = n.b, n.value(0), n.value(1), n.optional(2)
    n.ignore("saturate")  # It is for 8-bit floats.
    dtype = dtype_of(n.attribute("output_dtype") or (code_of(zero) if zero else onnx.TensorProto.UINT8))
    require(dtype.is_byte, f"the element type {dtype.long_name} is not supported")
    precision = dtype_of(n.attribute("precision") or code_of(scale))
    require(precision.is_float, "it needs a scale that is a float")
    dividend, divisor = (b.cast(b.cast(each, precision), DType.f32) for each in (x, _spread(n, scale)))
    y = b.round(b.cast(b.cast(dividend / divisor, precision), DType.f32))
    if zero:
        y += b.cast(_spread(n, zero), DType.f32)
    limits = np.iinfo(dtype.numpy)
    return b.cast(b.clamp(y, min=limits.min, max=limits.max), dtype)


def _dequantize(n: Node) -> Value:
    b, x, scale = n.b, n.b.cast(n.value(0), DType.f32), n.value(1)
    if zero := n.optional(2):
        x -= b.cast(_spread(n, zero), DType.f32)
    dtype = dtype_of(n.attribute("output_dtype") or code_of(scale))
    return b.cast(x * b.cast(_spread(n, scale), DType.f32), dtype)


TRANSLATORS: dict[str, Translator] = {"DequantizeLinear": _dequantize, "QuantizeLinear": _quantize}
