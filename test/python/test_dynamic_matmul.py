"""examples/batched_matmul.mlir serves every shape from one artifact."""

import contextlib
import json
import re
import time
from pathlib import Path

import numpy as np
import pytest

import ferrule
from ferrule.execution.runtime import Instance, Model
from harness import driver
from harness.accuracy import relative_error
from harness.dtypes import F16
from locations import EXAMPLES
from workloads import BMM_SHAPES

EXAMPLE = EXAMPLES / "batched_matmul.mlir"
RAGGED = [(1, 1, 8, 8), (3, 65, 72, 136), (2, 130, 8, 24)]
UNALIGNED = [(1, 1, 1, 1), (2, 7, 67, 129), (3, 66, 8, 5)]


def operands(b, m, n, k):
    random = np.random.default_rng(b + m + n + k)
    return [random.standard_normal(shape).astype(np.float16) for shape in ((b, m, k), (b, k, n))]


def assert_product(y, a, b):
    expected = a.astype(np.float64) @ b.astype(np.float64)
    assert y.shape == expected.shape
    assert relative_error(y, expected) <= F16.op_bound


def kernels_compiled(*flags):
    stats = driver.ferrule("compile", EXAMPLE, "-o", "m.ferrule", "--stats", *flags).stdout
    return json.loads(stats)["kernels_compiled"]


def dim_flags(shape):
    return [f"--dim={name}={size}" for name, size in zip("bmnk", shape, strict=True)]


def test_the_kernels_for_all_shapes_are_compiled_only_once():
    assert kernels_compiled() >= 1
    assert kernels_compiled() == 0


@pytest.mark.parametrize(
    ("target", "shapes"), [("sm_90a", BMM_SHAPES + RAGGED + UNALIGNED), ("sm_80", RAGGED + UNALIGNED)]
)
def test_one_artifact_serves_every_shape(device, target, shapes):
    kernels_compiled("--target", target)
    model = ferrule.load("m.ferrule", device)
    for shape in shapes:
        a, b = operands(*shape)
        assert_product(model(a, b), a, b)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_nothing_of_a_larger_run_leaks(device, target):
    model = ferrule.compile(EXAMPLE, device=device, target=target)
    for use, shapes, large in (model, UNALIGNED, (3, 70, 69, 131)), (model.run, RAGGED, (3, 136, 80, 144)):
        assert np.isnan(use(*(x * np.nan for x in operands(*large)))).all()
        for shape in shapes:
            a, b = operands(*shape)
            assert_product(use(a, b), a, b)


def test_the_variants_of_a_transposed_operand_follow_the_same_work():
    def bounds(model):
        plan = driver.ferrule("compile", model, "--emit=net").stdout
        return re.findall(r'net.when = \["([^"]* <= \d+)"', plan)

    text = EXAMPLE.read_text().replace("!lhs = tensor<16x64x128", "!lhs = tensor<16x128x64")
    text = text.replace('["b", "m", "k"]', '["b", "k", "m"]').replace("%a, %b :", "%a, %b transpose_lhs :")
    Path("turned.mlir").write_text(text)
    assert bounds("turned.mlir") == bounds(EXAMPLE) != []


def test_fixed_buffers_keep_the_inputs_whose_shapes_stay(device):
    model, (a, b) = ferrule.compile(EXAMPLE, device=device), operands(2, 5, 16, 8)
    model.run(a, b)
    assert_product(model.run(a=a[:, :3]), a[:, :3], b)
    for columns in 7, 8:
        assert_product(model.run(b=b[..., :columns]), a[:, :3], b[..., :columns])
    model.set_input(a=a[:1])
    with pytest.raises(ferrule.InputError, match=r"not been given the inputs \['b'\]"):
        model.replay()
    with pytest.raises(ferrule.InputError, match="no output"):
        model.get_output()


@pytest.mark.parametrize(
    ("a", "b", "saying"),
    [
        ((257, 1, 8), (257, 8, 8), "'b' must be from 1 to 256, got 257"),
        ((1, 0, 8), (1, 8, 8), "'m' must be from 1 to 2048, got 0"),
        ((1, 1, 8), (1, 16, 8), "'k' is 8 in input 'a', but 16 in input 'b'"),
        ((1, 8), (1, 8, 8), r"\[b, m, k\], got \[1, 8\]"),
    ],
)
def test_artifact_refuses_other_shapes(a, b, saying):
    kernels_compiled()
    a, b = np.zeros(a, np.float16), np.zeros(b, np.float16)
    with pytest.raises(ferrule.InputError, match=saying):
        ferrule.load("m.ferrule", "sim")(a, b)
    np.save("a.npy", a)
    np.save("b.npy", b)
    driver.assert_refused("run", "m.ferrule", "--input=a=a.npy", "--input=b=b.npy", saying=[])


def test_commands_take_sizes(device):
    driver.ferrule("run", EXAMPLE, "--device", device, *dim_flags((2, 3, 5, 7)), "--check")
    report = driver.inspect(EXAMPLE)
    assert {"name": "k", "least": 1, "most": 2048, "multiple": 1, "size": 128} in report["dims"]
    assert [report["outputs"][0][key] for key in ("shape", "dims")] == [[16, 64, 64], ["b", "m", "n"]]
    driver.assert_refused("run", EXAMPLE, "--dim", "b=257", saying=["'b'", "256"])
    driver.assert_refused("run", EXAMPLE, "--dim", "q=2", saying=["'q'"])


@pytest.mark.gpu
@pytest.mark.alone
def test_new_shape_is_ready_within_10_ms():
    kernels_compiled()
    with (
        contextlib.closing(Model(Path("m.ferrule"))) as model,
        contextlib.closing(Instance(model)) as instance,
    ):
        assert model.dimensions()["b"].most == 256
        instance.capture()
        for shape in BMM_SHAPES:
            began = time.perf_counter()
            instance.set_sizes(dict(zip("bmnk", shape, strict=True)))
            instance.capture()
            assert time.perf_counter() - began <= 0.010
            a, b = operands(*shape)
            instance.set_input("a", a)
            instance.set_input("b", b)
            instance.launch()
            assert_product(instance.get_output("y"), a, b)


def test_a_printed_stage_compiles_but_has_no_reference():
    driver.ferrule("compile", EXAMPLE, "--emit", "fused", "-o", "fused.mlir")
    driver.ferrule("compile", "fused.mlir", "-o", "m.ferrule")
    a, b = operands(*RAGGED[1])
    assert_product(ferrule.load("m.ferrule", "sim")(a, b), a, b)
    for model, flags in ("fused.mlir", []), ("m.ferrule", ["--check"]):
        driver.assert_refused("run", model, "--device=sim", *flags, saying=["largest sizes"])
