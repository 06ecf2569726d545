"""Ops whose meaning or form has changed since the opset of the model."""

import numpy as np
import pytest

from harness.onnx_models import assert_close, compiled, normal, parse, refused

# All sizes are equal, so that an operand lined up with the wrong axis still fits.
X = normal(3, 3, 3)
W = np.float32([0.5, 2, 3])
M = np.abs(normal(3, 3)) + 1
CHANNELS = W[:, None]


def model_of(opset, nodes, result="float[] y", **constants):
    return parse(f"g (float[3, 3, 3] x) => ({result}) {{ {nodes} }}", opset, **constants)


def softmax(axes):
    return np.exp(X) / np.exp(X).sum(axes, keepdims=True)


def batch_norm(p):
    return (X - p) / np.sqrt(p + 1e-5) * p + p


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (6, "PRelu(x, w)", np.where(X < 0, X * CHANNELS, X)),
        (7, "PRelu(x, w)", np.where(X < 0, X * W, X)),
        (6, "Add<broadcast = 1, axis = 1>(x, w)", X + CHANNELS),
        (6, "Sub<broadcast = 1, axis = 0>(x, m)", X - M[:, :, None]),
        (6, "Mul<broadcast = 1>(x, w)", X * W),
        (1, "Div<broadcast = 1, axis = 0, consumed_inputs = [0, 0]>(x, w)", X / W[:, None, None]),
        (6, "Pow<broadcast = 1, axis = 0>(m, w)", M**CHANNELS),
        (6, "Gemm<broadcast = 1>(m, m, w)", M @ M + W),
        (1, "Softmax(x)", softmax((1, 2))),
        (11, "Softmax<axis = -1>(x)", softmax(2)),
        (12, "LogSoftmax<axis = 0>(x)", np.log(softmax((0, 1, 2)))),
        (6, "Clip<max = 0.5>(x)", np.minimum(X, 0.5)),
        (6, "Clip<min = -0.5, max = 0.25>(x)", np.clip(X, -0.5, 0.25)),
        (2, "Pad<pads = [0, 1, 2, 0], value = 7.0>(m)", np.pad(M, [(0, 2), (1, 0)], constant_values=7)),
        (2, 'Pad<pads = [0, 1, 2, 0], mode = "edge">(m)', np.pad(M, [(0, 2), (1, 0)], "edge")),
        (6, "BatchNormalization<is_test = 1>(x, w, w, w, w)", batch_norm(CHANNELS)),
        (7, "BatchNormalization<spatial = 0>(x, m, m, m, m)", batch_norm(M)),
        (8, "BatchNormalization<spatial = 0>(x, w, w, w, w)", batch_norm(CHANNELS)),
        (6, "Dropout<is_test = 1>(x)", X),
        (10, "Dropout<ratio = 0.9>(x)", X),
        (7, "Upsample<scales = [1.0, 1.0, 2.0]>(x)", X.repeat(2, 2)),
        (9, "Slice<starts = [1], ends = [99], axes = [2]>(x)", X[:, :, 1:]),
        (11, "ReduceSum<axes = [-2], keepdims = 0>(x)", X.sum(1)),
        (11, "ReduceSum(x)", X.sum(keepdims=True)),
        (11, "Unsqueeze<axes = [0, -1]>(x)", X[None, ..., None]),
        (1, "Reshape<shape = [0, -1]>(x)", X.reshape(3, 9)),
        (1, "Concat(x, x)", np.concatenate([X, X], 1)),
        (1, 'Cast<to = "FLOAT">(x)', X),
        (1, "GlobalLpPool<p = 1.0>(x)", np.abs(X).sum(2, keepdims=True)),
        (1, "Selu(x)", 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    ],
)
def test_an_op_keeps_the_meaning_of_its_opset(opset, node, expected):
    assert_close(compiled(model_of(opset, f"y = {node}", w=W, m=M))(X), expected)


def test_a_comparison_is_lined_up_with_its_axis():
    model = model_of(6, "y = Less<broadcast = 1, axis = 1>(x, w)", "bool[] y", w=W - 1)
    np.testing.assert_array_equal(compiled(model)(X), X < CHANNELS - 1)


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (11, "Split<axis = 1, split = [1, 2]>(x)", X[:, 1:]),
        (9, "TopK<k = 2>(x)", np.argsort(-X)[..., :2]),
        (7, "Dropout(x)", np.ones_like(X)),
    ],
)
def test_a_second_output(opset, node, expected):
    result = "int64[] y" if expected.dtype == np.int64 else "float[] y"
    np.testing.assert_array_equal(compiled(model_of(opset, f"first, y = {node}", result))(X), expected)


@pytest.mark.parametrize(("opset", "last"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_a_negative_class_counts_from_the_end_only_since_opset_11(opset, last):
    text = "g (int64[2] i) => (float[] y) { y = OneHot(i, depth, values) }"
    model = parse(text, opset, depth=np.array(3), values=np.float32([0, 1]))
    assert compiled(model)(np.int64([1, -1])).tolist() == [[0, 1, 0], last]


def test_old_ops_in_a_branch_and_in_a_function():
    model = parse(
        """g (float[3, 3, 3] x) => (float[] y) {
            y = If(c) <then_branch = a () => (float[] t) { s = Softmax(x)  t = local.F(s) },
                       else_branch = b () => (float[] e) { e = Neg(x) }> }
        <domain: "local", opset_import: ["": 11]> F (v) => (r) { r = ReduceSum<axes = [1]>(v) }""",
        11,
        c=np.array(True),
    )
    assert_close(compiled(model)(X), softmax((1, 2)).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("opset", "node", "saying"),
    [
        (6, "z = BatchNormalization(r, w, w, w, w)", "training mode"),
        (9, "z, mean, var, a, b = BatchNormalization(r, w, w, w, w)", "training mode"),
        (6, "z = Dropout(r)", "training mode"),
        (6, "z = Add<broadcast = 1, axis = 3>(r, w)", "does not match [3, 3, 3] from axis 3 on"),
        (1, "z = Pad<paddings = [0, 0, 0, 0, 1, 1]>(r)", "before opset 2"),
        (6, "z = Clip<min = 1>(r)", "'min' has the wrong type"),
        (9, "z = Slice<starts = [0]>(r)", "'ends' is missing"),
        (9, "z = Upsample(r, r)", "'scales' must be a constant"),
        (9, "z = Unheard(r)", "no such op"),
    ],
)
def test_only_the_node_at_fault_is_named(opset, node, saying):
    nodes = f"c = Conv(x, k)  r = Relu(c)  {node}  y = Relu(z)"
    ((op, _, reason),) = refused(model_of(opset, nodes, w=W, k=normal(3, 3, 1))).ops
    assert f"= {op}" in node
    assert saying in reason
