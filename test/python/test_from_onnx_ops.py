"""Variants of ONNX ops that its node tests leave out."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from harness.onnx_models import assert_close, compiled, normal, parse, refused


@pytest.mark.parametrize(
    ("opset", "node", "constants"),
    [
        (13, "ReduceMean<axes = [0, -1], keepdims = 0>(x)", {}),
        (18, "CumSum<exclusive = 1, reverse = 1>(x, a)", {"a": np.array(1)}),
        (26, "CumProd(x, a)", {"a": np.array(-1)}),
        (18, "CastLike(i, x)", {"i": np.int64([1, 2])}),
        (13, "ReduceL2<axes = [1]>(x)", {}),
        (18, 'Einsum<equation = "abc,cd,db->a">(x, u, v)', {"u": normal(5, 2), "v": normal(2, 4)}),
        (18, 'Einsum<equation = "...Ba,...Ca">(x, x)', {}),
        (13, "Celu<alpha = 2.0>(x)", {}),
        (18, "Gather<axis = -1>(x, i)", {"i": np.int64([[4, 0], [-2, 1]])}),
        (18, 'Pad<mode = "reflect">(x, p)', {"p": np.int64([0, 1, 3, 0, 2, 0])}),
        (18, "Slice(x, s, e, a, t)", {k: np.int64([v]) for k, v in zip("seat", (9, -9, 2, -2), strict=True)}),
        (
            18,
            "ConvTranspose<strides = [3], pads = [1, 2], output_padding = [1]>(x, w)",
            {"w": normal(4, 2, 3)},
        ),
        (
            18,
            'ScatterND<reduction = "add">(x, i, u)',
            {"i": np.int64([[1], [-1], [1]]), "u": normal(3, 4, 5)},
        ),
        (
            18,
            "ScatterElements<axis = 1>(x, i, u)",
            {"i": np.int64([[[3, 0], [-2, 1]]]), "u": normal(1, 2, 2)},
        ),
    ],
)
def test_variants_match_the_reference_evaluator(opset, node, constants):
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip(f"this release of onnx has no opset {opset}")
    model, x = (
        parse(f"g (float[2, 4, 5] x) => (float[] y) {{ y = {node} }}", opset, **constants),
        normal(2, 4, 5),
    )
    assert_close(compiled(model)(x), ReferenceEvaluator(model).run(None, {"x": x})[0])


@pytest.mark.parametrize(
    ("node", "operands", "expected"),
    [
        (
            "ConvTranspose<group = 2>",
            [[[[1.0], [2]]], [[[1.0], [1]]] * 2, [10.0, 20, 30, 40]],
            [11, 21, 32, 42],
        ),
        ("MaxPool<kernel_shape = [2], pads = [1, 1], ceil_mode = 1>", [[[[1.0, 3, 2]]]], [1, 3, 3, 2]),
        ("BatchNormalization<epsilon = 0.0>", [[[1.0], [5]], [2.0], [1.0], [1.0], [4.0]], [1, 5]),
        ('Conv<strides = [2], auto_pad = "SAME_LOWER">', [[[[1.0, 2, 3]]], [[[10.0, 1]]]], [1, 23]),
        ("GatherElements<axis = 1>", [[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]], [[-1, 0], [1, -3]]], [3, 1, 5, 4]),
        ("Slice", [[1.0, 2], [-9], [-99], [0], [-1]], [1]),
    ],
)
def test_constant_operands_give_what_others_do(node, operands, expected):
    model = parse(f"g () => (float[] y) {{ y = {node}({', '.join('abcde'[: len(operands)])}) }}", 13)
    for name, array in zip("abcde", map(np.array, operands), strict=False):
        tensor = onnx.numpy_helper.from_array(array.astype(np.float32) if array.dtype == float else array)
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], value=tensor))
    np.testing.assert_array_equal(compiled(model)().ravel(), expected)


def test_constant_integers_are_divided_exactly():
    model = parse("g () => (int64[2] y) { y = Div(a, b) }", a=np.int64([2**63 - 1, -7]), b=np.int64([1, 2]))
    assert compiled(model)().tolist() == [2**63 - 1, -3]


def test_constant_halves_are_summed_in_f32():
    text = """g () => (float16[2] y) {
        ones = ConstantOfShape<value = float[1] {1}>(shape)  halves = Cast<to = 10>(ones)
        y = ReduceSum<keepdims = 0>(halves, axes) }"""
    assert compiled(parse(text, shape=np.int64([4096, 2]), axes=np.int64([0])))().tolist() == [4096, 4096]


def test_the_numbers_of_a_decomposed_layer_norm_are_no_weights():
    text = """g (float[4, 8] x) => (float[4, 8] y) {
        mean = ReduceMean<axes = [-1]>(x)  centred = Sub(x, mean)  square = Pow(centred, two)
        variance = ReduceMean<axes = [-1]>(square)  sum = Add(variance, epsilon)  root = Sqrt(sum)
        standard = Div(centred, root)  y = Mul(standard, gain) }"""
    info = compiled(parse(text, 13, two=np.float32(2), epsilon=np.float32(1e-5), gain=np.float32(3))).info()
    assert ([weight["name"] for weight in info["weights"]], len(info["launches"])) == (["gain"], 1)


def test_integers_beyond_f32_stay_exact():
    model = parse(
        """g (int64[2, 5] x) => (int64[] sum, int64[] most, int64[] place, int64[] running, int64[] square) {
            sum = ReduceSum(x)  most = ReduceMax<axes = [1]>(x)  place = ArgMax<axis = 1>(x)
            running = CumSum<exclusive = 1, reverse = 1>(x, one)  square = Pow(x, two) }""",
        13,
        one=np.array(1),
        two=np.array(2),
    )
    x = 2**30 + np.int64([[1, 3, 2, 3, -1], [0, 1, 2, 3, 4]])
    later = x.sum(1, keepdims=True) - x.cumsum(1)
    expected = [[[x.sum()]], x.max(1, keepdims=True), [[1], [4]], later, x * x]
    assert [y.tolist() for y in compiled(model)(x)] == [np.array(y).tolist() for y in expected]


@pytest.mark.parametrize(("largest", "order"), [(1, [2, 4, 0, 3]), (0, [1, 0, 3, 4])])
def test_top_k_breaks_ties_by_index_and_takes_nan_as_largest(largest, order):
    text = f"g (float[5] x) => (float[] y, int64[] i) {{ y, i = TopK<largest = {largest}>(x, k) }}"
    x = np.float32([1, -np.inf, np.nan, 1, np.inf])
    values, indices = compiled(parse(text, k=np.int64([4])))(x)
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(values, x[order])


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [("none", [1, -5, 3]), ("add", [1, 1, 3]), ("mul", [1, -40, 3]), ("max", [1, 4, 3]), ("min", [1, -5, 3])],
)
@pytest.mark.parametrize(("op", "shape"), [("ScatterElements", [3]), ("ScatterND", [3, 1])])
def test_scatter_at_run_time_indices(op, shape, reduction, expected):
    node = f'{op}<reduction = "{reduction}">(x, i, u)'
    model = parse(f"g (float[3] x, int64{shape} i, float[3] u) => (float[] y) {{ y = {node} }}")
    y = compiled(model)(np.float32([1, 2, 3]), np.int64([1, 3, -2]).reshape(shape), np.float32([4, 9, -5]))
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("node", ["GatherElements<axis = 1>", "GatherND<batch_dims = 1>"])
def test_an_index_out_of_range_does_not_read_another_row(node):
    model = parse(f"g (float[3, 2] x, int64[3, 1] i) => (float[] y) {{ y = {node}(x, i) }}")
    y = compiled(model)(np.float32([[0, 1], [2, 3], [4, 5]]), np.int64([[2], [-1], [-3]]))
    np.testing.assert_array_equal(y.ravel(), [np.nan, 3, np.nan])


def test_a_pool_whose_size_the_standard_leaves_open_is_refused():
    node = 'MaxPool<kernel_shape = [3], strides = [2], auto_pad = "VALID", ceil_mode = 1>'
    assert "ambiguous" in str(refused(parse(f"g (float[1, 1, 8] x) => (float[] y) {{ y = {node}(x) }}")))


@pytest.mark.parametrize("backward", [False, True])
def test_a_recurrent_layer_stops_at_each_sequences_length(backward):
    node = (
        f'RNN<hidden_size = 1, activations = ["Relu"], direction = "{"reverse" if backward else "forward"}">'
    )
    text = f'g (float[3, 2, 1] x, int32[2] n) => (float[] y, float[] h) {{ y, h = {node}(x, w, w, "", n) }}'
    y, last = compiled(parse(text, w=np.float32([[[1]]])))(np.ones((3, 2, 1), np.float32), np.int32([3, 2]))
    assert y.reshape(3, 2).tolist() == ([[3, 2], [2, 1], [1, 0]] if backward else [[1, 1], [2, 2], [3, 0]])
    assert last.ravel().tolist() == [3, 2]


@pytest.mark.parametrize("op", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh"])
def test_composed_functions_are_accurate_over_their_range(op):
    sizes = np.concatenate([[0, 1, 0.9999, 1.0001, 89, np.inf, np.nan], np.logspace(-30, 30, 121)])
    x = np.concatenate([sizes, -sizes, np.linspace(-2, 2, 101)]).astype(np.float32)
    found = compiled(parse(f"g (float[{x.size}] x) => (float[] y) {{ y = {op}(x) }}"))(x)
    with np.errstate(all="ignore"):
        expected = getattr(np, op.replace("A", "arc").lower())(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def with_constants(node, operands, result="float", opset=18):
    """A model of one node whose operands are all constants, and not weights."""
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip(f"this release of onnx has no opset {opset}")
    model = parse(f"g () => ({result}[] y) {{ y = {node}({', '.join('abc'[: len(operands)])}) }}", opset)
    for name, array in zip("abc", operands, strict=False):
        constant = onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(array))
        model.graph.node.insert(0, constant)
    return model


@pytest.mark.parametrize("known", ["all", "indices", "nothing"])
@pytest.mark.parametrize(
    ("opset", "node", "indices", "updates", "expected"),
    [
        (18, "Gather<axis = 1>", [-1, -3], None, [2, 0, 5, 3]),
        (18, "Gather", np.int32([-2]), None, [0, 1, 2]),
        (18, "Gather", -1, None, [3, 4, 5]),
        (18, "GatherElements<axis = 1>", [[-1, 0], [-3, -2]], None, [2, 0, 3, 4]),
        (18, "GatherElements", np.int32([[-1, -2, -1]]), None, [3, 1, 5]),
        (18, "GatherND", [[-1, -3], [0, -1]], None, [3, 2]),
        (18, "GatherND", [[-1]], None, [3, 4, 5]),
        (18, "GatherND<batch_dims = 1>", [[-1], [-2]], None, [2, 4]),
        (9, "Scatter<axis = 1>", [[-1], [-3]], [[8], [9]], [0, 1, 8, 9, 4, 5]),
        (18, "ScatterElements", np.int32([[-1, -2]]), [[8, 9]], [0, 9, 2, 8, 4, 5]),
        (18, "ScatterND", [[-1, -2], [-2, 0]], [8, 9], [9, 1, 2, 3, 8, 5]),
        (18, 'ScatterND<reduction = "max">', [[-1, -2], [-2, 1]], [1, 9], [0, 9, 2, 3, 4, 5]),
    ],
)
def test_negative_indices_count_from_the_end(opset, node, indices, updates, expected, known):
    operands = [np.arange(6, dtype=np.float32).reshape(2, 3), np.array(indices)]
    operands += [np.float32(updates)] if updates else []
    model, fed = (
        with_constants(node, operands, opset=opset),
        {"all": "", "indices": "a", "nothing": "ab"}[known],
    )
    for name, array in zip(fed, operands, strict=False):
        model.graph.node.remove(next(each for each in model.graph.node if each.output == [name]))
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, array.shape))
    np.testing.assert_array_equal(compiled(model)(*operands[: len(fed)]).ravel(), expected)


@pytest.mark.parametrize(
    ("node", "operands", "expected"),
    [
        ("Mod", [[-7, 7, 1], [4, -4, 0]], [1, -1, np.nan]),
        ("Mod<fmod = 1>", [[-7, 7, 1], [4, -4, 0]], [-3, 3, np.nan]),
        ("Range", [[1], [2], [0.25]], [1, 1.25, 1.5, 1.75]),
    ],
)
def test_folding_does_not_depend_on_the_release_of_onnx(node, operands, expected):
    model = with_constants(node, [np.float32(operand) for operand in operands])
    np.testing.assert_array_equal(compiled(model)(), expected)


def test_a_constant_gather_without_indices_keeps_the_other_dimensions():
    text = "g () => (int64[] y) { none = Gather(table, indices)  y = Shape(none) }"
    assert compiled(parse(text, table=np.int64([[1, 2, 3]]), indices=np.int64([])))().tolist() == [0, 3]


@pytest.mark.parametrize("opset", [9, 13, 18])
def test_a_large_mean_does_not_swallow_the_variance(opset):
    text = "g (float[2, 4] x) => (float[] y) { y = MeanVarianceNormalization<axes = [1]>(x) }"
    y = compiled(parse(text, opset))(np.float32([[-1, 1, -1, 1], [0, 0, 0, 0]]) + 10000)
    assert_close(y, np.float32([[-1, 1, -1, 1], [0, 0, 0, 0]]))


@pytest.mark.parametrize(("aligned", "across"), [(1, [-1, 0, 1]), (0, [-2 / 3, 0, 2 / 3])])
def test_an_affine_grid_has_x_before_y(aligned, across):
    text = f"g (float[1, 2, 3] t) => (float[] y) {{ y = AffineGrid<align_corners = {aligned}>(t, size) }}"
    grid = compiled(parse(text, 20, size=np.int64([1, 1, 2, 3])))(np.float32([[[2, 0, 10], [0, 1, 0]]]))
    down = [-1, 1] if aligned else [-0.5, 0.5]
    assert_close(grid, np.float32([[[[2 * x + 10, y] for x in across] for y in down]]))


def test_a_pools_indices_count_through_all_planes_and_unpool():
    text = """g (float[2, 3, 4, 6] x) => (int64[] i, float[] y) {
        p, i = MaxPool<kernel_shape = [2, 3], strides = [2, 3]>(x)
        y = MaxUnpool<kernel_shape = [2, 3], strides = [2, 3]>(p, i) }"""
    x = normal(2, 3, 4, 6)
    maxima = x.reshape(2, 3, 2, 2, 2, 3).max((3, 5))
    indices, y = compiled(parse(text))(x)
    np.testing.assert_array_equal(x.ravel()[indices], maxima)
    np.testing.assert_array_equal(y, np.where(x == maxima.repeat(2, 2).repeat(3, 3), x, 0))


@pytest.mark.parametrize(
    ("node", "constants"),
    [
        ('GridSample<mode = "cubic", padding_mode = "reflection">(x, g)', {"g": 2 * normal(2, 3, 3, 2)}),
        (
            "RoiAlign<output_height = 3, output_width = 2, sampling_ratio = 2, spatial_scale = 0.5>(x, r, i)",
            {"r": np.float32([[-6, -3, 9, 20], [2, 2, 2.5, 3]]), "i": np.int64([1, 0])},
        ),
    ],
)
def test_samples_beyond_the_image_match_the_reference_evaluator(node, constants):
    model = parse(f"g (float[2, 2, 4, 5] x) => (float[] y) {{ y = {node} }}", 20, **constants)
    x = normal(2, 2, 4, 5)
    assert_close(compiled(model, "reference")(x), ReferenceEvaluator(model).run(None, {"x": x})[0])


@pytest.mark.parametrize(
    ("node", "expected"), [("Sign", [0, 1, 1]), ("Shrink<lambd = 1.5, bias = 1.0>", [0, 0, 199])]
)
def test_a_negative_bound_does_not_wrap_around_in_an_unsigned_byte(node, expected):
    model = parse(f"g (uint8[3] x) => (uint8[3] y) {{ y = {node}(x) }}")
    assert compiled(model, "reference")(np.uint8([0, 1, 200])).tolist() == expected


def test_quantising_rounds_ties_to_even_and_saturates(device):
    text = """g (float[6] x) => (int8[6] q, float[6] y) {
        q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero) }"""
    model = parse(text, scale=np.array(6, np.float32), zero=np.array(1, np.int8))
    q, y = compiled(model, device)(np.float32([3, 9, 15, -21, 1e9, -np.inf]))
    assert q.tolist() == [1, 3, 3, -3, 127, -128]
    assert y.tolist() == [0, 12, 12, -24, 756, -774]
