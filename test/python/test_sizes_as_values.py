"""A size that a PyTorch model computes with, or branches on, follows each call."""

import math
import numbers
import sys
import types

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

from harness.dynamic import compile_dynamic
from harness.sizes import BATCH_AND_LENGTH, assert_one_artifact

TABLE = torch.arange(65) == 20
SHAPES = [(1, 1), (1, 20), (3, 20), (4, 33)]


def as_numbers(x):
    b, n = x.shape
    return (
        x.sum(1) / n,
        x + n // 16 % 2,
        x * n**-0.5 + math.sqrt(n) / b,
        x.clamp(max=n / 50).masked_fill(x > 1, len(x)),
        x * torch.tensor([b, n]).sum(),
        x[:, : math.ceil(n / 3)],
        x[:, : round(n / 2)],
        x.unsqueeze(0).repeat(1 + n // 16 % 2, 1, 1).sum(0),
    )


def in_constants(x):
    n = x.shape[1]
    places = torch.arange(n)
    return (
        torch.where(torch.full((1,), n) == 20, x, -x),
        x * torch.ones(n).sum() + places[-1] + places.flip(0),
        x * TABLE[n] + torch.cat([torch.zeros(n), TABLE])[40],
        x @ (torch.ones(n, n).tril() + torch.eye(n)),
        torch.arange(n, -3, -2),
        x + torch.arange(0.5, n) + torch.linspace(-1, n, n),
        x * (places.double() * 1234.567).cos().float(),
    )


def filled_in_parts(x):
    places, table = torch.arange(x.shape[1]), torch.ones(x.shape[1], 4)
    table[:, 0::2] = places[:, None].sin()
    table[1::2] *= 2
    table[-1].fill_(0)
    return x[..., None] * table + places.diff(prepend=places[:1] - 1)[:, None]


def by_type(x):
    n = x.shape[1]
    are_numbers = isinstance(n / 2, float), isinstance(n > 2, bool), isinstance(n, numbers.Integral)
    match n:
        case int() if type(n) is int and isinstance(int, type) and type(int) is type and n == 20:
            return x * sum(are_numbers) + isinstance(n, float)
    return x


@pytest.mark.parametrize(
    "function",
    [
        as_numbers,
        in_constants,
        filled_in_parts,
        by_type,
        pytest.param(lambda x: x * 2 if len(x) == 1 and 16 <= x.shape[1] < 32 else x + 1, id="a branch"),
        pytest.param(lambda x: x.squeeze().sum(0).sum() + x.squeeze().ndim, id="a squeeze"),
    ],
)
def test_one_artifact(function):
    assert_one_artifact(function, (2, 8), BATCH_AND_LENGTH, SHAPES)


def test_sizes_as_results():
    def function(x):
        return -x, x.shape[0] * x.shape[1], x.shape[1] / 4, x.shape[1] > 8

    model = compile_dynamic(function, [torch.ones(2, 8)], [BATCH_AND_LENGTH], device="reference")
    y, *sizes = model(x := torch.randn(3, 10))
    assert_close(y, -x)
    assert repr(sizes) == "[30, 2.5, True]"


def test_a_package_sees_the_type_of_a_size(monkeypatch):
    package = types.ModuleType("doubling")
    package.__file__ = "/site-packages/doubling.py"
    source = "def double(n): return n * (isinstance(n, int) + (type(n) is int))"
    exec(compile(source, package.__file__, "exec"), vars(package))
    monkeypatch.setitem(sys.modules, "doubling", package)
    monkeypatch.setitem(globals(), "doubling", package)
    assert_one_artifact(lambda x: x * package.double(x.shape[0]), (2,), {0: Dim("n", max=8)}, [(5,)])
    assert "type" not in vars(package)


@pytest.mark.parametrize(
    "question",
    [
        pytest.param(lambda x: x.t().is_contiguous(), id="a view"),
        pytest.param(lambda x: x[:, ::2].reshape(-1).stride(0), id="a view or a copy"),
    ],
)
def test_a_model_that_asks_how_a_tensor_lies(question):
    axes, others = {1: Dim("n", max=16)}, [(3, 1), (3, 2), (3, 7), (3, 16)]
    assert_one_artifact(lambda x: x * (1 + question(x)), (3, 8), axes, others)


def test_too_many_layouts_specialise_the_dimension():
    def function(x):
        return x * sum(x[:, :end].is_contiguous() for end in range(2, 12))

    with pytest.warns(UserWarning, match="asks how a tensor lies in memory"):
        model = compile_dynamic(function, [torch.ones(2, 16)], [{1: Dim("n", max=16)}], device="reference")
    assert_close(model(x := torch.randn(2, 5)), function(x))
