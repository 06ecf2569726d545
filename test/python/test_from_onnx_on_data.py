"""ONNX's branches and loops on data, results whose size follows from it, random numbers and states."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import ferrule
from harness.onnx_models import assert_close, compiled, normal, parse, refused


def check(model, *calls, device="reference"):
    ours, names = compiled(model, device), [port.name for port in model.graph.input]
    for inputs in calls:
        found, expected = (
            ours(*inputs),
            ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True))),
        )
        for pair in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
            assert_close(*pair)


def floats(*numbers):
    return np.array(numbers, np.float32)


def test_a_branch(device):
    text = """g (float[2] x) => (float[2] y) {
        total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()
        holds = Greater(total, zero)
        y = If(holds)<
            then_branch = a () => (float[2] r) { r = MatMul(x, w) },
            else_branch = b () => (float[2] r) { r = Neg(x) }>
    }"""
    check(parse(text, w=normal(2, 2)), [floats(1, 2)], [floats(1, -2)], device=device)


def doubling(count, rows=False):
    text = f"""g (float[1] x, int64 n) => (float[1] y {", float[?, 1] rows" * rows}) {{
        ten = Constant<value_float = 10.0>()
        five = Constant<value_int = 5>()
        endless = Constant<value_int = 9223372036854775807>()
        starts = Less(x, ten)
        y {", rows" * rows} = Loop({count}, starts, x)<
            body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e {", float[1] row" * rows}) {{
                e = Add(a, a)
                d = Less(e, ten)
                row = Neg(e)
            }}>
    }}"""
    return parse(text)


@pytest.mark.parametrize(("count", "ends"), [('""', 16), ("endless", 16), ("five", 8), ("n", 2)])
def test_a_loop_ends_on_its_condition_or_its_count(count, ends, device):
    ours = compiled(doubling(count), device)
    assert [ours(floats(x), np.array(3)).item() for x in (3, 20, 0.25)] == [12, 20, ends]


def test_scan_outputs_have_a_row_for_each_iteration(device):
    ours = compiled(doubling("five", rows=True), device)
    assert [ours(floats(x), np.array(0))[1].tolist() for x in (3, 20)] == [[[-6], [-12]], []]
    assert "trip count" in str(refused(doubling("endless", rows=True)))


@pytest.mark.parametrize("opset", [11, 18])
def test_boxes_are_filtered_suppressed_and_gathered(opset):
    def unsqueezed(x, axes):
        return f"Unsqueeze<axes = {axes}>({x})" if opset < 13 else f"Unsqueeze({x}, axes{len(axes)})"

    text = f"""g (float[30, 4] boxes, float[30] scores) => (float[?, 4] kept, float[?] both) {{
        half = Constant<value = float {{0.5}}>()
        good = Greater(scores, half)
        found = NonZero(good)
        places = Transpose(found)
        good_boxes = GatherND(boxes, places)
        good_scores = GatherND(scores, places)
        b = {unsqueezed("good_boxes", [0])}
        s = {unsqueezed("good_scores", [0, 1])}
        triples = NonMaxSuppression(b, s, most, overlap)
        column = Gather<axis = 1>(triples, two)
        indices = Reshape(column, flat)
        kept = Gather(good_boxes, indices)
        best = Gather(good_scores, indices)
        first = Slice(best, axes1, two)
        halved = Mul(first, half)
        both = Concat<axis = 0>(halved, good_scores)
    }}"""
    integers = {"axes1": [0], "axes2": [0, 1], "most": [9], "two": [2], "flat": [-1]}
    model = parse(text, opset, overlap=floats(0.1), **{name: np.array(x) for name, x in integers.items()})
    random = np.random.default_rng(0)
    corners = random.random((30, 2), np.float32)
    check(model, *[[np.hstack([corners, corners + 0.4]), random.random(30, np.float32)] for _ in range(2)])


def test_an_op_that_would_mix_in_the_spare_elements_is_refused():
    text = "g (float[4] x, bool[4] m) => (float[?] y) { s = Compress(x, m) y = Softmax(s) }"
    assert "depends on the data" in str(refused(parse(text)))


def test_random_numbers():
    text = """g (float[4000] x) => (float[4000] n, float[4000] u, float[4000] b, int32[1, 4000] m) {
        n = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
        u = RandomUniform<shape = [4000], low = -1.0, high = 5.0>()
        b = Bernoulli(x)
        m = Multinomial<sample_size = 4000>(logits)
    }"""
    ours = compiled(parse(text, logits=np.log(floats([1, 3]))), "reference")
    ours.seed(0)
    draws = ours(np.full(4000, 0.25, np.float32))
    np.testing.assert_allclose([y.mean() for y in draws], [3, 2, 0.25, 0.75], rtol=0.08)
    np.testing.assert_allclose([y.var() for y in draws], [4, 3, 3 / 16, 3 / 16], rtol=0.08)


def test_past_and_present_become_a_state(device):
    text = """g (float[2, 2, 5, 3] past, float[2, 2, 1, 3] x, int64[2] at)
        => (float[2, 2, 5, 3] present, float[2, 2, 5, 3] y) {
        present = TensorScatter(past, x, at)
        y = Add(present, past)
    }"""
    model, x = parse(text, 24), normal(2, 2, 1, 3)
    ours, cache = compiled(model, device, states={"past": "present"}), np.zeros((2, 2, 5, 3), np.float32)
    for at in np.array([[0, 3], [1, 4]]):
        cache, expected = ReferenceEvaluator(model).run(None, {"past": cache, "x": x, "at": at})
        assert_close(ours(x, at), expected)
    assert_close(ours.get_weights()["past"], cache)
    with pytest.raises(ferrule.InputError, match="no output named 'future'"):
        compiled(model, states={"past": "future"})
