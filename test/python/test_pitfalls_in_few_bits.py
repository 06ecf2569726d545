"""Faults of quantised arithmetic that other compilers have shipped. Each op is alone, and fused."""

import numpy as np
import onnx
import pytest
from ml_dtypes import float8_e4m3fn, int4

import ferrule
from harness.onnx_models import graph_on

# Rows are padded with zeros to this length, and weights repeated, so that the tensor cores can take them.
WIDTH = 64
ONE = np.float32(1)


def padded(row, dtype=np.float32):
    return np.pad(row, (0, WIDTH - len(row))).astype(dtype)


@pytest.fixture(params=[1, 70], ids=["one_row", "many_rows"])
def expect(request, device):
    """Checks the start of each row of the result, when each row of the input is `row`."""

    def check(nodes, row, expected, **initializers):
        x = np.tile(row, (request.param, 1))
        model = graph_on(nodes, x, **initializers)
        for runner in "reference", device:
            y = ferrule.compile(model, device=runner)(x).astype(np.float64)
            assert y[:, : len(expected)].tolist() == [expected] * len(y), f"{nodes} on {runner}"

    return check


def test_a_saturating_cast_to_float8_gives_no_nan(expect):
    row, expected = padded([447, 465, 1000, -1e6, 17, 19]), [448, 448, 448, -448, 16, 20]
    expect("y = Cast<to = 17>(x)", row, expected)
    fused = """
        p = MatMul(x, eye)  q = QuantizeLinear<output_dtype = 17>(p, one)
        a = DequantizeLinear(q, one)  w = DequantizeLinear(codes, one)  y = MatMul(a, w)"""
    eye = np.eye(WIDTH, dtype=np.float32)
    expect(fused, row, expected, eye=eye, codes=eye.astype(float8_e4m3fn), one=ONE)


def test_a_row_of_zeros_may_have_a_scale_of_zero(expect):
    codes = np.tile([padded([0, 0], float8_e4m3fn), padded([448, -224], float8_e4m3fn)], (WIDTH // 2, 1))
    weight = {"codes": codes, "scales": np.tile(np.float32([0, 1]), WIDTH // 2), "one": ONE}
    product = "w = DequantizeLinear<axis = 0>(codes, scales)  y = Gemm<transB = 1>(a, w)"
    expect(f"a = Identity(x)  {product}", padded([1, 1]), [0, 224], **weight)
    expect(f"a = DequantizeLinear(x, one)  {product}", padded([1, 1], float8_e4m3fn), [0, 224], **weight)


def test_signed_nibbles_are_read_low_one_first(expect):
    weights = [-8, 1, -1, 7, -3, 0, 5, -7]
    codes = np.tile(padded(weights, int4), (WIDTH, 1))
    assert onnx.numpy_helper.from_array(codes).raw_data[:4] == bytes([0x18, 0x7F, 0x0D, 0x95])
    alone = "w = DequantizeLinear(codes, one)  y = Add(x, w)"
    expect(alone, padded([0]), weights, codes=codes[0], one=ONE)
    fused = "w = DequantizeLinear(codes, one)  y = Gemm<transB = 1>(x, w)"
    expect(fused, padded(range(1, 9)), [-17] * WIDTH, codes=codes, one=ONE)


def test_a_short_last_group_does_not_shift_the_rows(expect):
    ones, values = np.ones(40, np.float32), np.tile([1, 2, 3], 8)[:, None]
    scales = np.tile(np.float32([1, 0.5]), (len(values), 1))
    weight = {"codes": values.repeat(40, 1).astype(int4), "scales": scales}
    blocked = "w = DequantizeLinear<block_size = 32>(codes, scales)"
    alone = f"{blocked}  sums = ReduceSum<keepdims = 0>(w, axes)  y = Mul(x, sums)"
    expect(alone, ones[:1], [36, 72, 108], axes=np.int64([1]), **weight)
    expect(f"{blocked}  y = Gemm<transB = 1>(x, w)", ones, [36, 72, 108], **weight)
    packed = np.uint8((values + 8) * 0x11).repeat(32, 1).reshape(-1, 2, 16)
    nodes = f"y = com.microsoft.MatMulNBits<K = 40, N = {len(values)}, block_size = 32>(x, packed, scales)"
    expect(nodes, ones, [36, 72, 108], packed=packed, scales=scales)


def test_ties_are_rounded_before_the_zero_point_is_added(expect):
    parameters, expected = {"scale": np.float32(0.5), "zero": np.int8(1)}, [1, 3, 3, 1, 127]
    expect(
        "y = QuantizeLinear(x, scale, zero)", padded([0.25, 0.75, 1.25, -0.25, 100]), expected, **parameters
    )
    # The last input is the product 100 × 4, in quarters.
    codes = np.diag(padded([1, 1, 1, 1, 4], np.int8))
    factors = {"codes": codes, "quarter": np.float32(0.25), "one": ONE, "none": np.int8(0)}
    fused = "y = QLinearMatMul(x, quarter, none, codes, one, none, scale, zero)"
    expect(fused, padded([1, 3, 5, -1, 100], np.int8), expected, **factors, **parameters)
