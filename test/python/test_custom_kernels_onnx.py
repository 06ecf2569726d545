"""`ferrule.register_kernel`, for ONNX's ops."""

import numpy as np
import pytest

import ferrule
from ferrule.kernels.registry import KERNELS
from harness.kernels import AXPY, axpy_launch, custom_launches, over
from harness.onnx_models import assert_close, compiled, normal, parse

GRAPH = (
    "g (float[3, 50] x) => (float[3, 50] z) %s { s = Sin(x)  y = local.Axpy <a = 2.0> (s, w)  z = Relu(y) }"
)
FUNCTION = """
<domain: "local", opset_import: ["": 18]>
Axpy <a> (x, y) => (z) { a = Constant <value_float: float = @a> ()  t = Mul(a, x)  z = Add(t, y) }
"""
X, W = normal(3, 50), normal(150).reshape(3, 50)
EXPECTED = np.maximum(2 * np.sin(X) + W, 0)


@pytest.fixture(autouse=True)
def _registry_of_its_own():
    before = dict(KERNELS)
    yield
    KERNELS.clear()
    KERNELS.update(before)


def test_a_function_of_the_model_is_the_definition(device):
    ferrule.register_kernel("local::Axpy", AXPY, axpy_launch)
    model = compiled(parse(GRAPH % "" + FUNCTION, w=W), device)
    assert len(custom_launches(model)) == 1
    assert_close(model(X), EXPECTED)


def test_a_standard_op_is_its_own_definition(device):
    ferrule.register_kernel(
        "ai.onnx::Add", AXPY, lambda x, y, out: over(out, x, y, 1, out), entry="axpy<float>"
    )
    model = compiled(parse("g (float[3, 50] x) => (float[3, 50] y) { y = Add(x, w) }", w=W), device)
    assert len(custom_launches(model)) == 1
    assert_close(model(X), X + W)


@pytest.mark.parametrize(
    ("declared", "results"), [("<float[3, 50] y>", None), ("", lambda x, _, **__: [(x.shape, x.dtype)])]
)
def test_only_a_gpu_runs_an_op_without_a_definition(declared, results, device):
    ferrule.register_kernel("local::Axpy", AXPY, axpy_launch, results=results)
    model = compiled(parse(GRAPH % declared, w=W), device)
    if device == "cuda":
        assert_close(model(X), EXPECTED)
    else:
        with pytest.raises(ferrule.Error, match="only a GPU can: the model has no definition"):
            model(X)


@pytest.mark.parametrize(
    ("results", "cause"),
    [(None, "does not give the type of 'y'"), (lambda x, *_, **__: x, "must return a .shape")],
)
def test_the_types_of_its_results_must_be_known(results, cause):
    ferrule.register_kernel("local::Axpy", AXPY, axpy_launch, results=results)
    with pytest.raises(ferrule.UnsupportedError, match=cause):
        compiled(parse(GRAPH % "", w=W))


def test_a_refusal_points_to_the_way_out():
    with pytest.raises(ferrule.UnsupportedError, match="register_kernel"):
        compiled(parse(GRAPH % "", w=W))
