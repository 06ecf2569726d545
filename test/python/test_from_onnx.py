"""What the ONNX importer makes of a graph: its weights, dimensions, functions, opset and names."""

import numpy as np
import pytest

import ferrule
from ferrule.from_onnx import import_model
from harness.onnx_models import assert_close, compiled, normal, parse, refused, scaling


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
