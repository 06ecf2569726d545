"""Which dimensions of a PyTorch or ONNX model one program serves. Nothing here is compiled."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import ferrule
from ferrule import from_onnx, from_torch
from ferrule.dynamic.generalizing import Generalizer
from harness.dynamic import BATCH, LENGTH
from harness.onnx_models import parse
from models import Function

X = torch.ones(3, 5, 4)
B, T = (1, BATCH.max), (1, LENGTH.max)


def ranges_of(family):
    return Generalizer(family, family.sizes).generalize({}).ranges


def family_of(function, axes, *examples):
    return from_torch.import_family(Function(function), examples or (X,), (axes,))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda x: x / x.shape[1], {"b": B}, id="a size as a number"),
        pytest.param(lambda x: (x + 1, x.shape[0]), {"t": T}, id="a size as a result"),
        pytest.param(lambda x: x.var(1), {"b": B}, id="a size in a translation"),
        pytest.param(lambda x: x + torch.linspace(0, 1, x.shape[1])[:, None], {"b": B}, id="a constant"),
        pytest.param(lambda x: -x if x.shape[1] == 17 else x + 1, {"b": B}, id="a branch at one size"),
        pytest.param(lambda x: -x if x.shape[1] % 7 == 0 else x + 1, {"b": B}, id="a periodic branch"),
        pytest.param(lambda x: x[:, :9] + 1, {"b": B}, id="a slice that is clamped"),
        pytest.param(lambda x: x.flip(1), {"b": B}, id="a flip"),
        pytest.param(lambda x: -x if x.shape[0] == 1 else x + 1, {"b": (2, 6), "t": T}, id="a branch at 1"),
        pytest.param(lambda x: x.squeeze().sum(0), {"b": (2, 6), "t": (2, 24)}, id="a squeeze"),
    ],
)
def test_dependence_on_a_size_is_found(function, expected):
    assert ranges_of(family_of(function, ({0: BATCH, 1: LENGTH},))) == expected


def test_hints_share_the_dimensions_that_the_trace_ties():
    axes = ([Dim.AUTO, Dim.STATIC, None], {0: Dim.DYNAMIC})
    assert list(ranges_of(family_of(torch.add, axes, X, X)).values()) == [(1, 64)]


def test_range_without_an_end_stops_at_a_table():
    table = torch.randn(1, 40, 4)
    family = family_of(
        lambda x: x + table[:, : x.shape[1]], ({0: Dim("b"), 1: Dim("t")},), torch.ones(20, 5, 4)
    )
    assert {name: each.most for name, each in family.dimensions.items()} == {"b": 80, "t": 40}


def test_dimensions_that_must_be_equal_are_specialised():
    assert ranges_of(family_of(torch.add, ({0: BATCH}, {0: Dim("c", max=6)}), X, X)) == {}


def test_derived_dimension_is_specialised():
    family = family_of(lambda x, y: F.pad(x, (0, 0, 0, 0, 0, 1)) + y, ({0: BATCH}, {0: BATCH + 1}), X[:2], X)
    assert family.sizes == {"b": 2}
    assert ranges_of(family) == {}


@pytest.mark.parametrize(
    ("axes", "saying"),
    [
        (({3: BATCH},), "rank 3"),
        (({0: "b"},), "must be a Dim"),
        (({0: BATCH}, None), "one entry for each"),
        (({0: Dim("b", min=4)},), "from 4 to 64, got 3"),
        (({0: BATCH, 1: BATCH},), r"\[b, b, 4\]"),
    ],
)
def test_mistake_in_the_notation(axes, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        family_of(torch.neg, axes)


def test_onnx_branch_at_one_size_is_found():
    text = """g (float[N, M] x) => (float[N, M] y) {
        size = Shape<start = 1>(x)
        odd = Equal(size, k)
        y = If(odd) <
            then_branch = a () => (float[N, M] p) { p = Neg(x) },
            else_branch = b () => (float[N, M] q) { q = Abs(x) }>
    }"""
    family = from_onnx.import_family(parse(text, k=np.array([17])), {"M": 4}, {"N": (1, 9), "M": (1, 30)})
    assert family.sizes == {"N": 9, "M": 4}
    assert ranges_of(family) == {"N": (1, 9)}


@pytest.mark.parametrize(
    ("dims", "ranges", "saying"),
    [
        ({}, {"N": (0, 4)}, "least, most"),
        ({}, {"N": 4}, "least, most"),
        ({}, {"N": (1, 4), "K": (1, 4)}, "no dimension 'K'"),
        ({"N": 5}, {"N": (1, 4)}, "from 1 to 4, got 5"),
    ],
)
def test_mistake_in_onnx_ranges(dims, ranges, saying):
    with pytest.raises(ferrule.InputError, match=saying):
        from_onnx.import_family(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }"), dims, ranges)
