"""Integers at the ends of their range, where floats and C would both go wrong."""

from math import inf, nan
from pathlib import Path

import numpy as np
import pytest

from harness.driver import assert_refused, outputs_of

TYPES = {"f32": np.float32, "i32": np.int32, "i64": np.int64}


def command(device, body, result, **inputs):
    """Runs `body`, which defines %y. Each input is a type's name and its elements; `!NAME` is its tensor."""
    count = len(next(iter(inputs.values()))[1])
    aliases = "".join(f"!{name} = tensor<{count}x{name}>\n" for name in TYPES)
    arguments = ", ".join(f'%{name}: !{kind} {{net.name = "{name}"}}' for name, (kind, _) in inputs.items())
    Path("model.mlir").write_text(
        f"{aliases}func.func @f({arguments}) -> !{result} {{\n{body}\nreturn %y : !{result}\n}}"
    )
    flags = []
    for name, (kind, values) in inputs.items():
        np.save(f"{name}.npy", np.array(values, TYPES[kind]))
        flags += ["--input", f"{name}={name}.npy"]
    return ["run", "model.mlir", "--device", device, *flags]


def evaluate(*arguments, **inputs):
    return outputs_of(*command(*arguments, **inputs))["output0"].tolist()


@pytest.fixture(params=["reference", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def anywhere(request):
    return request.param


@pytest.mark.parametrize(("kind", "bits"), [("i32", 32), ("i64", 64)])
def test_division_never_traps(anywhere, kind, bits):
    least = -(2 ** (bits - 1))
    body = f"%y = net.div %a, %b : (!{kind}, !{kind}) -> !{kind}"
    inputs = {"a": (kind, [7, -7, 7, 5, least, 9]), "b": (kind, [2, 2, -2, 0, -1, -1])}
    assert evaluate(anywhere, body, kind, **inputs) == [3, -3, -3, 0, least, -9]


def test_products_wrap_around(anywhere):
    body = "%y = net.mul %a, %a : (!i32, !i32) -> !i32"
    assert evaluate(anywhere, body, "i32", a=("i32", [2**31 - 1, 2**16, 46341])) == [1, 0, 46341**2 - 2**32]


@pytest.mark.parametrize(("kind", "bits"), [("i32", 32), ("i64", 64)])
def test_floats_are_cut_and_saturate(anywhere, kind, bits):
    limit = 2 ** (bits - 1)
    values = [1.9, -1.9, nan, inf, -inf, limit, -limit]
    result = evaluate(anywhere, f"%y = net.cast %x : (!f32) -> !{kind}", kind, x=("f32", values))
    assert result == [1, -1, 0, limit - 1, -limit, limit - 1, -limit]


def test_a_trip_through_f32_rounds(anywhere):
    body = "%f = net.cast %x : (!i32) -> !f32\n%y = net.cast %f : (!f32) -> !i32"
    assert evaluate(anywhere, body, "i32", x=("i32", [2**24 + 1, 3])) == [2**24, 3]


@pytest.mark.parametrize("constant", [[2**62 + 1] * 2, [2**62 + 1, 2**53 + 1]])
def test_constants_keep_all_their_bits(device, constant):
    body = f"""
        %c = net.constant dense<{constant}> : !i64
        %n = net.neg %c : !i64
        %y = net.sub %x, %n : (!i64, !i64) -> !i64"""
    assert evaluate(device, body, "i64", x=("i64", [2, 2])) == [value + 2 for value in constant]


@pytest.mark.parametrize("x", [2**53 + 1, -(2**53) - 1, 2**27 + 1], ids=["input", "negative", "product"])
def test_reference_refuses_integers_that_it_would_round(x):
    body = "%y = net.mul %x, %x : (!i64, !i64) -> !i64"
    arguments = command("reference", body, "i64", x=("i64", [1, x]))
    assert_refused(*arguments, saying=[r"below 2\^53", r"model\.mlir:\d"])


def test_an_index_out_of_range_gives_nan(anywhere):
    body = "%y = net.gather %x, %i axis 0 : (!f32, !i64) -> !f32"
    result = evaluate(anywhere, body, "f32", x=("f32", [1, 2, 3, 4, 5]), i=("i64", [-5, 4, 5, -6, 2**32]))
    np.testing.assert_array_equal(result, [1, 5, nan, nan, nan])
