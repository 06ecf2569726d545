"""The ops of the domain `com.microsoft` that ONNX Runtime's quantisers write."""

from collections.abc import Callable

import numpy as np

from ferrule.composites.axes import narrow
from ferrule.composites.quantizing import dequantize, known_zero_point, over_blocks, unpack
from ferrule.from_onnx.layers import average_pool
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.products import matrix_product
from ferrule.from_onnx.quantized_layers import dequantized, per_index, requantized, scale_of_sums
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require

# These mean what the standard's ops of the same name do in the given opset.
STANDARDIZED = {"DequantizeLinear": 21, "QuantizeLinear": 21}
# Before this opset, a softmax is over its axis and all later ones.
_SOFTMAX_ON_ONE_AXIS = 13


def _unary(function: Callable[[Node, Value], Value]) -> Translator:
    return lambda n: requantized(n, function(n, dequantized(n, 0)), 3, n.value(0).dtype)


def _binary(n: Node) -> Value:
    y = n.b.binary(n.op.removeprefix("QLinear").lower(), dequantized(n, 0), dequantized(n, 3))
    return requantized(n, y, 6, n.value(0).dtype)


def _concat(n: Node) -> Value:
    parts = [requantized(n, dequantized(n, index), 0) for index in range(2, n.input_count, 3)]
    return n.b.concat(parts, n.attribute("axis"))


def _average_pool(n: Node, x: Value) -> Value:
    n.choice("channels_last", (0,))
    return average_pool(n, x)


def _global_average_pool(n: Node, x: Value) -> Value:
    axes = range(1, x.rank - 1) if n.flag("channels_last") else range(2, x.rank)
    return n.b.reduce("mean", x, axes, keep_dims=True)


def _softmax(n: Node, x: Value) -> Value:
    axis = shapes.axis(n.attribute("axis"), x.rank)
    return n.b.softmax(x, [axis] if n.attribute("opset") >= _SOFTMAX_ON_ONE_AXIS else range(axis, x.rank))


def _gemm(n: Node) -> Value:
    """Unlike Gemm's, its `alpha` scales the bias too. Without a scale for the result, it gives floats."""
    transposed, alpha = (n.flag("transA"), n.flag("transB")), n.attribute("alpha")
    x, weight = dequantized(n, 0), dequantized(n, 3, per_index(0 if transposed[1] else 1))
    y = matrix_product(n.b, x, weight, *transposed)
    if n.has(6):
        y += n.b.broadcast(dequantize(n.value(6), scale_of_sums(n, 1, 4)), y.shape)
    y = y if alpha == 1 else y * alpha
    return requantized(n, y, 7, n.value(0).dtype) if n.has(7) else y


def _rows_of(n: Node, index: int, role: str, rows: int, length: int) -> Value:
    x = n.value(index)
    require(x.size == rows * length, f"'{role}' must have {rows} × {length} elements, got {list(x.shape)}")
    return n.b.reshape(x, (rows, length))


def _block_zero_points(n: Node, rows: int, blocks: int, bits: int) -> Value | None:
    """Integers are packed as the weights are, and each row starts a new byte. The default is the middle."""
    if not n.has(3):
        return n.b.constant(1 << bits - 1, DType.ui8)
    if n.tensor(3).dtype not in (DType.ui8, np.uint8):
        return _rows_of(n, 3, "zero_points", rows, blocks)
    _rows_of(n, 3, "zero_points", rows, (blocks * bits + 7) // 8)
    zeros = n.constant(3).reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return known_zero_point(n.b, zeros.reshape(rows, -1)[:, :blocks])


def _matmul_n_bits(n: Node) -> Value:
    n.ignore("accuracy_level")  # It allows less precision, and does not ask for it.
    n.choice("weight_prepacked", (0,))
    b, x, bits = n.b, n.value(0), n.choice("bits", (4, 8, 2))
    rows, depth, block = (n.attribute(name) for name in ("N", "K", "block_size"))
    require(block > 0 and block * bits % 8 == 0, f"a block of {block} codes does not fill whole bytes")
    blocks = -(-depth // block)
    packed = _rows_of(n, 1, "B", rows, blocks * block * bits // 8)
    require(packed.dtype is DType.ui8, f"'B' must be uint8, got {packed.dtype.long_name}")
    codes = narrow(packed if bits == 8 else unpack(packed, bits), 1, 0, depth)

    def spread(parameter: Value) -> Value:
        return over_blocks(parameter, 1, block, depth) if parameter.rank else parameter

    scale, zero = _rows_of(n, 2, "scales", rows, blocks), _block_zero_points(n, rows, blocks, bits)
    weight = dequantize(codes, spread(scale), zero and spread(zero))
    return b.linear(x, b.cast(weight, x.dtype), n.optional(5))


TRANSLATORS: dict[str, Translator] = {
    "MatMulNBits": _matmul_n_bits,
    "QGemm": _gemm,
    "QLinearAdd": _binary,
    "QLinearAveragePool": _unary(_average_pool),
    "QLinearConcat": _concat,
    "QLinearGlobalAveragePool": _unary(_global_average_pool),
    "QLinearLeakyRelu": _unary(lambda n, x: n.b.leaky_relu(x, slope=n.attribute("alpha"))),
    "QLinearMul": _binary,
    "QLinearSigmoid": _unary(lambda n, x: n.b.sigmoid(x)),
    "QLinearSoftmax": _unary(_softmax),
}
