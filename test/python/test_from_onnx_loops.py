"""ONNX's `Loop` and `Scan`."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from ferrule.from_onnx import import_model
from harness.onnx_models import assert_close, compiled, normal, parse, refused

CONSTANTS = {"n": np.array(3), "zero": np.array(0), "yes": np.array(True), "no": np.array(False)}
CONSTANTS["start"] = np.ones((2, 4), np.float32)
WEIGHTS = {"w": normal(4, 4) / 2, "table": normal(3, 2, 4)}


def loop(nodes, operands="n, yes, x", results="y", yields="float[2, 4] next", condition="Identity(go)"):
    outputs = ", ".join(f"float[] {name}" for name in results.split(", "))
    return parse(
        f"""g (float[2, 4] x, int64 count, bool flag) => ({outputs}) {{
            [steps] {results} = Loop({operands}) <body = b (int64 i, bool go, float[2, 4] v)
                => (bool on, {yields}) {{ on = {condition}  {nodes} }}> }}""",
        **CONSTANTS,
        **WEIGHTS,
    )


def feeds():
    return {"x": normal(2, 4), "count": np.array(3), "flag": np.array(True)}


STEP = (
    "[product] h = MatMul(v, w)  row = Gather(table, i)  sum = Add(h, row)  t = Tanh(sum)  next = Add(t, x)"
)
LOOPS = {
    "captures": loop(STEP),
    "counter": loop("f = Cast<to = 1>(i)  next = Add(v, f)", condition="Constant<value = bool {1}>()"),
    "constant_start": loop("next = Mul(v, x)", "n, yes, start"),
    "nested": loop("""next = Loop(n, go, v) <body = c (int64 j, bool more, float[2, 4] u)
        => (bool still, float[] r) { still = Identity(more)
        k = Mul(i, j)  f = Cast<to = 1>(k)  p = MatMul(u, w)  r = Add(p, f) }>"""),
    "no_iterations": loop(STEP, "zero, yes, x"),
    "false_condition": loop(STEP, "n, no, x"),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_matches_the_reference_evaluator(name, device):
    assert_close(
        compiled(LOOPS[name], device)(**feeds()), ReferenceEvaluator(LOOPS[name]).run(None, feeds())[0]
    )


def test_scan_outputs_are_stacked_and_the_condition_may_be_absent(device):
    model = loop(STEP, 'n, "", x', "y, products", "float[2, 4] next, float[2, 4] h")
    y, products = compiled(model, device)(**feeds())
    x = v = normal(2, 4)
    assert products.shape == (3, 2, 4)
    for product, row in zip(products, WEIGHTS["table"], strict=True):
        assert_close(product, v @ WEIGHTS["w"])
        v = np.tanh(v @ WEIGHTS["w"] + row) + x
    assert_close(y, v)


def test_the_body_is_translated_once_with_its_names_and_weights():
    network = import_model(LOOPS["captures"]).network
    assert network.text.count("net.matmul") == network.text.count('loc("steps/product")') == 1
    assert network.weights.keys() == WEIGHTS.keys()


@pytest.mark.parametrize(
    ("model", "saying"),
    [
        (loop(STEP, "count, yes, x", "y, all", "float[] next, float[] h"), "depends on the input 'count'"),
        (loop(STEP, '"", yes, x'), "never ends"),
        (loop(STEP, 'n, "", x', condition="Less(i, count)"), "runtimes disagree"),
        (loop("next = Concat<axis = 0>(v, v)"), "from tensor<2x4xf32> into tensor<4x4xf32>"),
        (loop(STEP, "n, yes, x, x"), "its body needs 4 inputs, but has 3"),
        (loop(STEP, "zero, yes, x", "y, all", "float[] next, float[] h"), "never runs"),
        (loop("[odd] next = local.Mystery(v)"), "1 unsupported node:\n  local.Mystery at steps/odd"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_loops_are_refused(model, saying):
    assert saying in str(refused(model))


def scan(attributes):
    return parse(f"""g (float[2] s, float[2, 3] a, float[3, 2] b) => (float[] last, float[] sums) {{
        last, sums = Scan(s, a, b) <num_scan_inputs = 2, {attributes},
            body = c (float[2] v, float[2] p, float[2] q)
            => (float[2] next, float[2] out) {{ m = Mul(p, q)  next = Add(v, m)  out = Neg(next) }}> }}""")


def test_scan_follows_its_axes_and_directions(device):
    model = scan("""scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1], scan_output_directions = [1]""")
    s, a, b = normal(2), normal(2, 3), normal(3, 2)
    last, sums = compiled(model, device)(s, a, b)
    running = s[:, None] + np.cumsum(a * b[::-1].T, 1)
    assert_close(last, running[:, -1])
    assert_close(sums, -running[:, ::-1])


@pytest.mark.parametrize(("axes", "saying"), [([0, 0], "differ in length"), ([1], "for each scan input")])
def test_a_scan_that_does_not_fit_is_refused(axes, saying):
    assert saying in str(refused(scan(f"scan_input_axes = {axes}")))
