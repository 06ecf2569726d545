"""Quantised ONNX ops, in the variants that the node tests leave out. ONNX Runtime judges its own."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from ferrule.from_onnx import contributed_ops, import_model
from harness.dynamic import ranges_of
from harness.onnx_models import compiled, graph_on, in_onnx_runtime, normal, parse, refused


def codes(dtype, *shape):
    bounds = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(bounds.min, bounds.max + 1, shape).astype(dtype)


def scales(*shape):
    """They are powers of two, so that the results are exact and ties are frequent."""
    return np.exp2(np.random.default_rng(len(shape)).integers(-6, -3, shape)).astype(np.float32)


def evaluated(model, x):
    return ReferenceEvaluator(model).run(None, {"x": x})[0]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


# Scales and zero points: for the input, for the result, and for each of 6 channels.
PARAMETERS = {
    "s": np.float32(2**-4),
    "z": np.uint8(131),
    "ys": np.float32(2**-1),
    "yz": np.uint8(117),
    "ws": scales(6),
    "wz": np.int8([0, 3, -5, 1, 0, 7]),
}
IMAGE, ROWS = codes(np.uint8, 2, 4, 5, 5), codes(np.uint8, 5, 24)
FILTERS, MATRIX, BIAS = codes(np.int8, 6, 2, 3, 3), codes(np.int8, 24, 6), np.int32([9, -700, 0, 4000, 1, 55])

STANDARD = {
    "matmul": ("y = MatMulInteger(x, w, z, wz)", ROWS, {"w": MATRIX}),
    "conv": ("y = ConvInteger<group = 2, pads = [1, 1, 0, 2]>(x, w, z)", IMAGE, {"w": FILTERS}),
    "scaled_matmul": ("y = QLinearMatMul(x, s, z, w, ws, wz, ys, yz)", ROWS, {"w": MATRIX}),
    "scaled_conv": (
        "y = QLinearConv<group = 2, pads = [1, 1, 1, 1]>(x, s, z, w, ws, wz, ys, yz, b)",
        IMAGE,
        {"w": FILTERS, "b": BIAS},
    ),
    "bias": ("b = DequantizeLinear<axis = 0>(w, ws)  y = Add(x, b)", normal(3, 6), {"w": BIAS}),
    "dynamic": (
        "q, a, b = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, b, wz)",
        normal(5, 24),
        {"w": MATRIX},
    ),
    "through_4_bits": (
        """q = QuantizeLinear(x, s, n)  t = Transpose(q)  y = DequantizeLinear(t, s, n)""",
        normal(5, 7),
        {"n": np.array(-3, ml_dtypes.int4)},
    ),
    "through_float8": (
        "q = QuantizeLinear(x, s, n)  y = DequantizeLinear(q, s, n)",
        normal(5, 7) * 30,
        {"n": np.array(0, ml_dtypes.float8_e4m3fn)},
    ),
}


@pytest.mark.parametrize("name", STANDARD)
def test_standard_op_is_exact_at_any_batch_size(name, device):
    nodes, x, more = STANDARD[name]
    model = graph_on(nodes, x, **PARAMETERS, **more)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    result = compiled(model, device, dynamic_shapes={"n": (1, 6)})
    assert ranges_of(result) == {"n": (1, 6)}
    for given in x, x[:1]:
        assert_same(result(given), evaluated(model, given))


def test_max_pool_of_bytes_overlooks_its_padding(device):
    x = codes(np.int8, 2, 4, 5, 5) // 2 - 64
    model = graph_on("y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)", x)
    assert_same(compiled(model, device)(x), *in_onnx_runtime(model, {"x": x}))


def test_zero_points_may_follow_the_rows():
    model = graph_on("y = MatMulInteger(x, w, r)", ROWS, w=MATRIX, r=codes(np.uint8, 5))
    expected = (ROWS.astype(np.int32) - codes(np.uint8, 5)[:, None]) @ MATRIX
    assert_same(compiled(model, "reference")(ROWS), expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
def test_blocked_weights_stay_codes(dtype, device):
    """The last block is short, and a row has an odd length."""
    x, weight = np.round(normal(3, 40) * 4), codes(dtype, 40, 7)
    nodes = "d = DequantizeLinear<axis = 0, block_size = 16>(w, s, z)  y = MatMul(x, d)"
    model = graph_on(nodes, x, w=weight, s=scales(3, 7), z=codes(dtype, 3, 7))
    stored = {(port.shape, port.dtype.long_name) for port in import_model(model).network.weight_ports}
    assert (((40, 7), "int8") if dtype is np.int8 else ((40, 4), "uint8")) in stored
    assert_same(compiled(model, device)(x), evaluated(model, x))


def test_a_tensor_of_zeros_is_quantised_dynamically(device):
    text = "g (float[3] x) => (uint8[3] q, float s, uint8 z) { q, s, z = DynamicQuantizeLinear(x) }"
    results = compiled(parse(text, 11), device)(np.zeros(3, np.float32))
    assert [y.tolist() for y in results] == [[0, 0, 0], 1, 0]


@pytest.mark.parametrize(("saturate", "expected"), [(1, [448, -448, 16]), (0, [np.nan, np.nan, 16])])
def test_float8_saturates_only_if_asked(saturate, expected):
    x = np.float32([1000, -np.inf, 17])
    model = graph_on(
        f"y = QuantizeLinear<saturate = {saturate}, output_dtype = 17>(x, s)", x, s=np.float32(1)
    )
    y = compiled(model, "reference")(x)
    assert y.dtype == ml_dtypes.float8_e4m3fn
    assert_same(y.astype(np.float32), np.float32(expected))


CONTRIBUTED = {
    "QuantizeLinear": ("(x, s, z)", normal(5, 7) * 5, {}),
    "DequantizeLinear": ("<axis = 1>(x, ws, wz)", MATRIX, {}),
    "QGemm": (
        "<transB = 1, alpha = 0.5>(x, s, z, w, ws, wz, b, ys, yz)",
        ROWS,
        {"w": MATRIX.T // 2, "b": BIAS},
    ),
    "QGemm to floats": ("<transA = 1>(x, s, z, w, ws, wz)", ROWS.T, {"w": MATRIX // 2}),
    "QLinearAdd": (
        "(x, s, z, w, t, yz, u, yz)",
        ROWS,
        {"w": codes(np.uint8, 24), "t": np.float32(0.01309), "u": np.float32(0.1137)},
    ),
    "QLinearMul": ("(x, s, z, w, t, yz, ys, yz)", ROWS, {"w": codes(np.uint8, 24), "t": np.float32(0.0131)}),
    "QLinearConcat": ("<axis = 1>(ys, yz, x, s, z, x, ys, yz)", ROWS, {}),
    "QLinearAveragePool": (
        "<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x, s, z, t, yz)",
        IMAGE,
        {"t": np.float32(0.0437)},
    ),
    "QLinearGlobalAveragePool": ("(x, s, z, t, yz)", IMAGE, {"t": np.float32(0.0137)}),
    "QLinearGlobalAveragePool with channels last": (
        "<channels_last = 1>(x, s, z, t, yz)",
        IMAGE,
        {"t": np.float32(0.0137)},
    ),
    "QLinearLeakyRelu": ("<alpha = 0.25>(x, s, z, s, yz)", ROWS, {}),
    "QLinearSigmoid": ("(x, s, z, t, n)", ROWS, {"t": np.float32(2**-8), "n": np.uint8(0)}),
    "QLinearSoftmax": ("<opset = 13>(x, s, z, t, n)", ROWS, {"t": np.float32(2**-8), "n": np.uint8(0)}),
}


@pytest.mark.parametrize("name", CONTRIBUTED)
def test_contributed_op_matches_onnx_runtime(name, device):
    rest, x, more = CONTRIBUTED[name]
    model = graph_on(f"y = com.microsoft.{name.split()[0]}{rest}", x, 13, **PARAMETERS, **more)
    assert_same(compiled(model, device)(x), *in_onnx_runtime(model, {"x": x}))


def test_every_contributed_op_is_tested():
    tested = {"MatMulNBits", *(name.split()[0] for name in CONTRIBUTED)}
    assert contributed_ops() == sorted(f"com.microsoft.{op}" for op in tested)


@pytest.mark.parametrize(
    ("bits", "operands", "zero"),
    [
        (4, "", None),
        (4, ", z, , b", codes(np.uint8, 6, 2)),
        (4, ", z", np.round(normal(6, 3) * 8) / 4 + 8),
        (4, ", z", codes(np.uint8, 12)),
        (8, ", z", codes(np.uint8, 6, 3)),
        (2, "", None),
    ],
    ids=["plain", "packed_zeros_and_bias", "float_zeros", "flat_zeros", "8_bits", "2_bits"],
)
def test_matmul_n_bits_matches_onnx_runtime(bits, operands, zero, device):
    """The last block is short, and the number of blocks is odd."""
    x = np.round(normal(2, 3, 80) * 4)
    nodes = f"y = com.microsoft.MatMulNBits<K = 80, N = 6, bits = {bits}, block_size = 32>(x, w, s{operands})"
    given = {"w": codes(np.uint8, 6, 3, 4 * bits), "s": scales(6, 3), "b": np.float32(BIAS)}
    given |= {} if zero is None else {"z": zero}
    model = graph_on(nodes, x, **given)
    assert_same(compiled(model, device)(x), *in_onnx_runtime(model, {"x": x}))


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = com.microsoft.QLinearConcat(ys, yz, x, s, z)", "the attribute 'axis' is missing"),
        ("y = com.microsoft.QLinearLeakyRelu<alpha = 1>(x, s, z, s, z)", "'alpha' has the wrong type"),
        ("y = com.microsoft.QLinearSigmoid(x, ws, z, s, z)", "must be one number for the tensor"),
        ("y = com.microsoft.QLinearSigmoid(x, s, z)", "'Y_scale' is missing"),
        ("y = com.microsoft.MatMulNBits<K = 32, N = 6, block_size = 32>(s, x, ws)", "'B' must have 6 × 16"),
        ("y = com.microsoft.MatMulNBits<K = 8, N = 6, block_size = 8, bits = 3>(s, x, ws)", "bits = 3"),
        ("y = com.microsoft.MatMulNBits<K = 5, N = 1, block_size = 240>(five, x, s, , wz)", "'g_idx'"),
        ("y = QuantizeLinear<output_dtype = 18>(ws, s)", "float8e4m3fnuz is not supported"),
    ],
)
def test_refusal_names_the_cause(nodes, reason):
    assert reason in str(refused(graph_on(nodes, ROWS, five=normal(5), **PARAMETERS)))
