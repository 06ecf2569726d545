"""Products and convolutions of codes.

One that has scales is written as a layer of floats between conversions, from which the compiler recovers it.
"""

from collections.abc import Callable
from typing import TypeAlias

from ferrule.composites.axes import replaced
from ferrule.composites.quantizing import centered, dequantize, quantize
from ferrule.from_onnx.layers import convolve
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.products import matrix_product
from ferrule.from_onnx.quantizing import zero_point
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require

# Makes a scale or a zero point broadcast against its codes, which come second.
Spread: TypeAlias = Callable[[Value, Value], Value]


def per_tensor(parameter: Value, _codes: Value | None = None) -> Value:
    shape = list(parameter.shape)
    require(parameter.size == 1, f"a scale or zero point of shape {shape} must be one number for the tensor")
    return parameter.builder.reshape(parameter, ())


def per_index(axis: int) -> Spread:
    """A vector runs along `axis`, and one of a higher rank already has its place."""

    def spread(parameter: Value, codes: Value) -> Value:
        if parameter.size == 1 or codes.rank < 2:
            return per_tensor(parameter)
        shape = (
            tuple(replaced([1] * codes.rank, axis, parameter.size))
            if parameter.rank == 1
            else parameter.shape
        )
        require(
            shapes.broadcast(shape, codes.shape) == codes.shape,
            f"a scale or zero point of shape {list(parameter.shape)} does not fit {list(codes.shape)}",
        )
        return parameter.builder.reshape(parameter, shape)

    return spread


def dequantized(n: Node, index: int, spread: Spread = per_tensor) -> Value:
    """An input that is followed by its scale and its zero point."""
    codes, zero = n.value(index), zero_point(n, index + 2)
    return dequantize(codes, spread(n.value(index + 1), codes), zero and spread(zero, codes))


def requantized(n: Node, y: Value, index: int, dtype: DType = DType.ui8) -> Value:
    """By the scale at `index`, and in the type of the zero point after it, or else in `dtype`."""
    scale, zero = n.b.cast(per_tensor(n.value(index)), DType.f32), zero_point(n, index + 1)
    return quantize(
        y / scale, zero and per_tensor(zero), n.value(index + 1).dtype if n.has(index + 1) else dtype
    )


def scale_of_sums(n: Node, left: int, right: int) -> Value:
    """That of an i32 bias, for each output channel."""
    first, second = (n.b.cast(n.value(index), DType.f32) for index in (left, right))
    return per_tensor(first) * n.b.reshape(second, [-1])


def _integers(n: Node, index: int, spread: Spread) -> Value:
    codes, zero = n.value(index), zero_point(n, index + 2)
    return centered(codes, zero and spread(zero, codes), DType.i32)


def _matmul_integer(n: Node) -> Value:
    return matrix_product(n.b, _integers(n, 0, per_index(-2)), _integers(n, 1, per_index(-1)))


def _conv_integer(n: Node) -> Value:
    return convolve(n, _integers(n, 0, per_tensor), _integers(n, 1, per_index(0)), None)


def _matmul(n: Node) -> Value:
    y = matrix_product(n.b, dequantized(n, 0, per_index(-2)), dequantized(n, 3, per_index(-1)))
    return requantized(n, y, 6)


def _conv(n: Node) -> Value:
    x, weight = dequantized(n, 0), dequantized(n, 3, per_index(0))
    bias = dequantize(n.value(8), scale_of_sums(n, 1, 4)) if n.has(8) else None
    return requantized(n, convolve(n, x, weight, bias), 6)


TRANSLATORS: dict[str, Translator] = {
    "ConvInteger": _conv_integer,
    "MatMulInteger": _matmul_integer,
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
}
