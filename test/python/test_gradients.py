"""Each op's gradient rule, against PyTorch's autograd in float64."""

import fnmatch
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from cases import OPS, images
from harness.accuracy import Accuracy, assert_matches_twin, twins_of
from harness.driver import ferrule, outputs_of, run, write
from harness.dtypes import F32, I64
from harness.gradients import Differentiable
from harness.program import Program
from harness.twins import TWINS, UNARY

LARGEST_CASE = 7000  # elements; the large cases are there for schedules
FAMILIES = [
    "view.*",
    "conv.stream.*",
    "conv.tiled.*",
    "conv.depthwise.*",
    "matmul.*",
    "row.*",
    "index.scatter.*",
    "phases.*",
    "norm.*",
    "pool.*",
]
POSITIVE = {"log", "log1p", "reciprocal", "rsqrt", "sqrt"}
KINKS = [-6, -3, -1, 0, 1, 3, 6]


def is_plain(case):
    if F32 not in case.dtypes:
        return False
    p = Program()
    case.build(p)
    twins = [value.twin for value in (*p.inputs.values(), *p.weights.values())]
    return sum(x.numel() for x in twins) <= LARGEST_CASE and all(x.isfinite().all() for x in twins)


def of_cases(pattern):
    p = Differentiable()
    for case in (*OPS, *images.transposed):
        if fnmatch.fnmatch(case.name, pattern) and is_plain(case):
            earlier = set(p.sources)
            results = case.build(p)
            sources = [x for x in p.sources if x not in earlier]
            for key, y in results.items() if isinstance(results, dict) else [("y", results)]:
                p.differentiate(f"{case.name}.{key}", y, sources)
    return p


def elementwise():
    p = Differentiable()
    for op in UNARY:
        x = p.input(33, within=(0.1, 9) if op in POSITIVE else (-7, 7))
        p.differentiate(op, p.apply(op, x), [x])
    x = p.input(33, within=(-7, 7))
    for op, clauses in {
        "clamp": {"min": -1.0, "max": 3.0},
        "elu": {"alpha": 0.5},
        "leaky_relu": {"slope": 2.0},
    }.items():
        p.differentiate(f"{op}.clauses", p.apply(op, x, **clauses), [x])
    a, b = p.input(3, 1, 5, within=(0.5, 2)), p.input(4, 1, within=(0.5, 2))
    for op in "add", "sub", "mul", "div", "rem", "pow", "copysign", "max", "min":
        p.differentiate(op, p.apply(op, a, b), [a, b])
    p.differentiate("select", p.select(p.compare("lt", a, b), a, b), [a, b])
    p.differentiate(
        "dropout", p.dropout(a, p.random(p.state([1, 2], dtype=I64), a.shape, stream=0), rate=0.4), [a]
    )
    p.differentiate("used_twice", p.tanh(a * a) + a, [a])
    return p


def kinks_and_ties():
    p = Differentiable()
    x = p.input(of=KINKS)
    for op in "abs", "elu", "hardsigmoid", "hardswish", "leaky_relu", "relu":
        p.differentiate(op, p.apply(op, x), [x])
    p.differentiate("clamp", p.clamp(x, min=-1.0, max=3.0), [x])
    a, b = p.input(of=[0, 0, 0, 1, 2, 2]), p.input(of=[0, 1, 2, 1, 2, 0])
    for op in "max", "min", "pow":
        p.differentiate(op, p.apply(op, a, b), [a, b])
    p.differentiate("copysign", p.copysign(x, p.input(of=[[-2.0], [-0.0], [0.0]])), [x])
    rows = p.input(of=[[1, 3, 3, 1], [0, 2, 5, 4], [0, 0, 2, 2], [2, 2, 2, 2]])
    for kind in "max", "min", "prod":
        p.differentiate(f"reduce_{kind}", p.reduce(kind, rows, axes=[1]), [rows])
    for kind, reverse in itertools.product(["sum", "prod", "max", "min"], [False, True]):
        p.differentiate(f"scan_{kind}_{reverse}", p.scan(kind, rows, axes=[1], reverse=reverse), [rows])
    places, updates = p.input(of=[1, 1, 2], dtype=I64), p.input(of=[[0, 2, 3, 0], [4, 2, 5, 0], [1, 0, 2, 2]])
    for kind in "max", "min", "prod":
        scattered = p.scatter(rows, places, updates, axis=0, combine=kind)
        p.differentiate(f"scatter_{kind}", scattered, [rows, updates])
    image = p.input(of=torch.randint(2, (2, 2, 6, 7), generator=torch.Generator().manual_seed(0)))
    for stride in 1, 3:
        pooled = p.max_pool(image, window=[3, 3], stride=[stride] * 2, padding=[1, 1])
        p.differentiate(f"max_pool_{stride}", pooled, [image])
    return p


def dropped_relus():
    p = Differentiable()
    x = p.input(5, 7, within=(-1, 1))
    draws = p.random(p.state([1, 2], dtype=I64), x.shape, stream=0)
    for rate in 0.0, 0.4, 0.9:
        p.differentiate(f"rate_{rate}", p.dropout(p.relu(x), draws, rate=rate), [x])
    y = p.relu(x)
    p.differentiate("also_kept", p.dropout(y, draws, rate=0.4) + y, [x])
    y = p.relu(x)
    p.dropout(y, draws, rate=0.8)
    p.differentiate("two_rates", p.dropout(y, draws, rate=0.2), [x])
    return p


PROGRAMS = {pattern: partial(of_cases, pattern) for pattern in FAMILIES}
PROGRAMS |= {"elementwise": elementwise, "kinks_and_ties": kinks_and_ties, "dropped_relus": dropped_relus}


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_the_reference(name):
    """It computes in float64, but a rule's constants, such as 1 / 3, are f32."""
    program = PROGRAMS[name]()
    results = run(program, "reference")
    assert program.outputs
    for output, twin in twins_of(program).items():
        np.testing.assert_allclose(results[output], twin, rtol=1e-6, atol=1e-6, err_msg=output, strict=True)


@pytest.mark.parametrize("precision", ["strict", "tf32"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_on_devices(name, precision, device):
    program = PROGRAMS[name]()
    assert_matches_twin(program, run(program, device, precision=precision), Accuracy.NETWORK, precision)


@pytest.mark.parametrize("precision", ["strict", "bf16"])
def test_a_dropout_after_a_relu_draws_once(precision):
    p = Differentiable()
    weight = p.weight(64, 32)
    hidden = p.relu(p.linear(p.input(128, 32), weight))
    hidden = p.dropout(hidden, p.random(p.state([1, 2], dtype=I64), hidden.shape, stream=0), rate=0.3)
    p.differentiate("y", p.tanh(p.linear(hidden, p.weight(16, 64))), [weight])
    fused = ferrule("compile", write(p).model, "--emit=fused", f"--precision={precision}").stdout
    assert fused.count("net.random") == 1


@pytest.mark.parametrize("op", ["gelu", "gelu_tanh", "silu", "mish"])
def test_slopes_and_curvatures_far_from_zero(op, device):
    """The squares of these are beyond f32."""
    x = "tensor<4xf32>"
    Path("model.mlir").write_text(f"""
        func.func @main(%x: {x} {{net.name = "x"}})
            -> ({x} {{net.name = "slope"}}, {x} {{net.name = "bend"}}) {{
          %y = net.{op} %x : {x}
          %slope = net.gradient %y wrt %x : ({x}, {x}) -> {x}
          %bend = net.gradient %slope wrt %x : ({x}, {x}) -> {x}
          return %slope, %bend : {x}, {x}
        }}""")
    np.save("x.npy", np.float32([1e20, 1e38, -1e20, -1e38]))
    results = outputs_of("run", "model.mlir", "--input", "x=x.npy", "--device", device)
    assert (results["slope"].tolist(), results["bend"].tolist()) == ([1, 1, 0, 0], [0, 0, 0, 0])


def test_every_op_on_floats_is_differentiated():
    programs = [build() for build in PROGRAMS.values()]
    on_integers = {"and", "or", "xor", "shl", "shr", "search", "argmax", "argsort", "ordinal"}
    missing = TWINS.keys() - {op for p in programs for op, _ in p.vocabulary}
    assert missing <= on_integers | {"cast", "quantize", "reduce_bags"}
