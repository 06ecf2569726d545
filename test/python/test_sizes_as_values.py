"""A size that a PyTorch model computes with, or branches on, follows each call."""

import math
import numbers

import pytest
import torch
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
    return x * sum(are_numbers) + isinstance(n, float) if isinstance(n, int) and n == 20 else x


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
