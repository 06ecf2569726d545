"""The ONNX importer, on models written by hand."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import ferrule
from ferrule.from_onnx import import_model


def parse(text, opset=18, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in initializers.items())
    return model


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(np.float32)


def compiled(model, **options):
    return ferrule.compile(model, device="sim", precision="strict", **options)


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def refused(model):
    with pytest.raises(ferrule.UnsupportedError) as caught:
        import_model(model)
    return caught.value


def scaling():
    return parse("g (float[N, 4] x) => (float[N, 4] y) { [scale] y = Mul(x, w) }", w=normal(4))


def test_float_initializers_are_weights_that_can_be_replaced():
    model = parse(
        "g (float[2, 4] x) => (float[2, 3] y) { t = Transpose(w) y = MatMul(x, t) }", w=normal(3, 4)
    )
    m, x = compiled(model), normal(2, 4)
    m.set_weights({"w": 2 * normal(3, 4)})
    assert_close(m(x), x @ (2 * normal(3, 4)).T)


def test_ops_carry_the_names_of_their_nodes():
    assert 'loc("scale")' in import_model(scaling(), {"N": 2}).network.text


def test_shape_arithmetic_is_folded():
    model = parse("""g (float[N, 3, 4] x) => (float[N, 12] y) {
        shape = Shape(x)  zero = Constant<value_ints = [0]>()  rest = Constant<value_ints = [-1]>()
        batch = Gather(shape, zero)  new = Concat<axis = 0>(batch, rest)  y = Reshape(x, new) }""")
    network = import_model(model, {"N": 5}).network
    assert network.outputs[0].shape == (5, 12)
    assert network.text.count("= net.") == 1


def test_an_initializer_that_decides_a_shape_is_no_weight():
    text = 'g (float[1, 2] x) => (float[1, 4] y) { s = Abs(scales) y = Resize(x, "", s) }'
    network = import_model(parse(text, scales=np.float32([1, 2]))).network
    assert (network.outputs[0].shape, network.weights) == ((1, 4), {})


@pytest.mark.parametrize(
    ("dims", "saying"),
    [
        (None, "--dim N=SIZE"),
        ({"N": 2, "M": 3}, "no dimension 'M'; they have 'N'"),
        ({"N": 0}, "positive"),
        ({"N": 2**63}, "at most"),
        (["N"], "mapping"),
    ],
)
def test_dimensions_must_be_bound(dims, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        import_model(scaling(), dims)


def test_one_error_lists_every_unsupported_node():
    error = refused(
        parse("""g (float[2, 2] x, int64[1] s) => (float y, float[?] r, float[?] c) {
            [first] d = Det(x)  e = Relu(d)  [second] f = local.Mystery(e)  g = Relu(f)  [third] y = Det(g)
            [fourth] r = Reshape(d, s)  [fifth] c = Relu<slope = 1.0>(x) }""")
    )
    nodes = [("Det", "first"), ("local.Mystery", "second"), ("Det", "third"), ("Reshape", "fourth")]
    assert [entry[:2] for entry in error.ops] == [*nodes, ("Relu", "fifth")]
    assert "depends on the input 's'" in str(error)
    assert "slope" in str(error)


def test_a_constant_index_out_of_range_is_refused():
    model = parse("g (float[3] x) => (float[1] y) { y = Gather(x, i) }", i=np.int64([3]))
    assert "out of range" in str(refused(model))


def test_local_functions_take_attributes_and_optional_inputs():
    model = parse("""g (float[8] x) => (float[8] y) { h = local.Leak<a = 0.5>(x)  y = local.Leak(h) }
        <domain: "local", opset_import: ["": 18]>
        Leak <a: float = 0.25> (v, top) => (r) {
            t = LeakyRelu<alpha: float = @a>(v)  r = Clip(t, "", top) }""")
    x = normal(8)
    assert_close(compiled(model)(x), np.where(x > 0, x, x / 8))


def test_endless_recursion_is_refused():
    model = parse("""g (float[8] x) => (float[8] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]> F (v) => (r) { r = local.F(v) }""")
    assert "without end" in str(refused(model))


def test_an_older_opset_keeps_its_meaning():
    x = normal(2, 3, 4)
    y = compiled(parse("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax<axis = 1>(x) }", 11))(x)
    assert_close(y, np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))


def test_an_older_hardmax_marks_one_element_of_all_later_dimensions():
    x = normal(2, 3, 4)
    y = compiled(parse("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Hardmax(x) }", 11))(x)
    np.testing.assert_array_equal(y, x == x.max((1, 2), keepdims=True))


@pytest.mark.parametrize(
    ("opset", "node", "scale", "expected"),
    [
        (9, 'Upsample<mode = "linear">', 2, [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]),
        (9, "Upsample", 1.5, [0, 0, 1, 2, 2, 3]),
        (10, "Resize", 0.6, [0, 2]),
    ],
)
def test_an_older_resize_keeps_its_positions(opset, node, scale, expected):
    text = f"g (float[1, 4] x) => (float[1, ?] y) {{ y = {node}(x, s) }}"
    y = compiled(parse(text, opset, s=np.float32([1, scale])))(np.float32([[0, 1, 2, 3]]))
    np.testing.assert_array_equal(y, [expected])


def test_the_first_group_norm_has_parameters_for_each_group():
    text = "g (float[2, 4, 5] x) => (float[] y) { y = GroupNormalization<num_groups = 2>(x, s, b) }"
    x, scale, shift = normal(2, 2, 10), np.float32([2, 3]), np.float32([1, -1])
    standard = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    y = compiled(parse(text, s=scale, b=shift))(x.reshape(2, 4, 5))
    assert_close(y, (standard * scale[:, None] + shift[:, None]).reshape(2, 4, 5))


def test_a_future_opset_is_refused():
    with pytest.raises(ferrule.ModelError, match="opset 99"):
        import_model(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", 99))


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


@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ("y = Neg(x)  y = Relu(x)", "'y' is defined 2 times"),
        ("y = Relu(z)  z = Neg(x)", "Relu reads 'z' before it is defined"),
        ("z = Neg(y)  y = Relu(z)", "form a cycle"),
    ],
)
def test_names_need_one_definition_before_their_uses(nodes, saying):
    with pytest.raises(ferrule.ModelError, match=saying):
        import_model(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_an_initializer_cannot_take_the_place_of_a_constant():
    model = parse("g (float[4] x) => (float[4] y) { y = Neg(x) }", **{"$constant.1": normal(4)})
    with pytest.raises(ferrule.ModelError, match="reserved"):
        import_model(model)


def test_inputs_and_initializers_can_be_outputs():
    m = compiled(parse("g (float[4] x, float[4] w) => (float[4] x, float[4] w) {}", w=normal(4)))
    m.set_weights({"w": 2 * normal(4)})
    np.testing.assert_array_equal(m(-normal(4)), [-normal(4), 2 * normal(4)])


@pytest.mark.parametrize("op", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh"])
def test_composed_functions_are_accurate_over_their_range(op):
    sizes = np.concatenate([[0, 1, 0.9999, 1.0001, 89, np.inf, np.nan], np.logspace(-30, 30, 121)])
    x = np.concatenate([sizes, -sizes, np.linspace(-2, 2, 101)]).astype(np.float32)
    found = compiled(parse(f"g (float[{x.size}] x) => (float[] y) {{ y = {op}(x) }}"))(x)
    with np.errstate(all="ignore"):
        expected = getattr(np, op.replace("A", "arc").lower())(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.fixture
def external():
    """A model in a folder of its own, with its weight in `data.bin`."""
    Path("model").mkdir()
    onnx.save(scaling(), "model/m.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
    return Path("model/m.onnx")


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def test_external_data_survives_the_upgrade_of_an_older_opset(external):
    model = onnx.load(external, load_external_data=False)
    model.opset_import[0].version = 11
    external.write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


def test_external_data_is_read(external):
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


@pytest.mark.parametrize("way", ["relative", "absolute", "linked file", "linked folder"])
def test_external_data_outside_the_folder_is_refused(external, way):
    outside = Path(shutil.move("model/data.bin", "data.bin")).absolute()
    Path("model/link").symlink_to(outside)
    Path("model/up").symlink_to(outside.parent)
    locations = {"relative": "../data.bin", "linked file": "link", "linked folder": "up/data.bin"}
    relocate(external, locations.get(way, str(outside)))
    with pytest.raises(ferrule.ModelError, match="outside the model's folder"):
        import_model(external, {"N": 1})


def test_a_model_and_its_data_may_link_into_one_folder(external):
    Path("blobs").mkdir()
    for index, path in enumerate([external, Path("model/data.bin")]):
        path.symlink_to(path.rename(f"blobs/{index}").absolute())
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


def test_external_data_must_be_whole(external):
    with pytest.raises(ferrule.ModelError, match="is not loaded"):
        import_model(onnx.load(external, load_external_data=False), {"N": 1})
    Path("model/data.bin").write_bytes(b"1234")
    with pytest.raises(ferrule.ModelError, match="truncated"):
        import_model(external, {"N": 1})
    Path("model/data.bin").unlink()
    with pytest.raises(ferrule.ModelError, match="is not a file"):
        import_model(external, {"N": 1})


def test_a_truncated_file_is_refused():
    model = scaling()
    del model.opset_import[1:]
    data, path = model.SerializeToString(), Path("m.onnx")
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ferrule.ModelError, match="damaged or truncated"):
            import_model(path, {"N": 1})


def test_a_damaged_file_raises_only_errors_of_ferrule():
    text = """g (float[1, 2, 4] x) => (float[] y) {
        c = Conv<pads = [1, 1], auto_pad = "NOTSET">(x, w)
        s = Shape(c)  r = Reshape(c, s)  y = Softsign(r) }"""
    data, path = parse(text, w=normal(1, 2, 1)).SerializeToString(), Path("m.onnx")
    refusals = 0
    for place in range(len(data)):
        for flip in (1, 8, 0x80):
            path.write_bytes(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :])
            try:
                import_model(path)
            except ferrule.Error:
                refusals += 1
    assert refusals > len(data)


def command(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ferrule.__file__).parents[1])}
    line = [sys.executable, "-m", "ferrule", *arguments]
    return subprocess.run(line, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["empty.onnx"], "not an ONNX model"),
        (["folder.onnx"], "Is a directory"),
        (["model/m.onnx", "--dim", "N=x"], "NAME=SIZE"),
        (["model/m.onnx", "--dim", f"N={10**30}"], "at most"),
    ],
)
@pytest.mark.usefixtures("external")
def test_the_command_names_the_cause_of_a_failure(arguments, saying):
    Path("empty.onnx").touch()
    Path("folder.onnx").mkdir()
    result = command("run", *arguments)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert saying in line


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX"])
def test_the_command_runs_an_onnx_file(external, name):
    external = external.rename(external.with_name(name))
    np.save("x.npy", normal(3, 4))
    flags = ["--dim", "N=3", "--device", "sim", "--input", "x=x.npy", "--output", "out"]
    assert command("run", external, *flags).returncode == 0
    assert_close(np.load("out/y.npy"), normal(3, 4) * normal(4))
