"""A size that a PyTorch model computes with, or branches on, follows each call."""

import logging
import math
import numbers
import sys

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness.dynamic import compile_dynamic
from harness.sizes import BATCH_AND_LENGTH, assert_one_artifact
from models import Function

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


def test_a_package_sees_the_type_of_a_size(monkeypatch, tmp_path):
    def function(x):
        n = x.shape[0]
        import doubling  # noqa: PLC0415

        return x * doubling.double(n)

    (folder := tmp_path / "site-packages").mkdir()
    (folder / "doubling.py").write_text("def double(n): return n * (isinstance(n, int) + (type(n) is int))")
    monkeypatch.syspath_prepend(folder)
    assert_one_artifact(function, (2,), {0: Dim("n", max=8)}, [(5,)])
    assert "type" not in vars(sys.modules.pop("doubling"))


def described(n):
    return f"{n} rows"


def by_text(x):
    key = described(x.shape[0])
    print(key)
    return x * {"5 rows": 2}.get(key, 1)


@pytest.mark.parametrize(
    "function",
    [
        by_text,
        pytest.param(lambda x: x * ("5" in str(x.shape)), id="a shape"),
        pytest.param(lambda x: x * getattr(x.shape[0], "numerator", 1), id="an attribute"),
    ],
)
def test_a_size_that_is_read_as_a_plain_number_is_specialised(function):
    with pytest.warns(UserWarning, match="becomes a Python number"):
        model = compile_dynamic(function, [torch.ones(2)], [{0: Dim("n", max=8)}], device="reference")
    assert_close(model(x := torch.randn(5)), function(x))


def test_the_text_of_a_number_from_the_data_is_refused():
    with pytest.raises(ferrule.ModelError, match="depends on a tensor's values"):
        ferrule.compile(
            Function(lambda x: x * len(str(x.argmax().item()))), torch.ones(2), device="reference"
        )


def need(holds, message):
    if not holds:
        raise ValueError(message)


def test_a_size_in_a_message_stays_dynamic():
    def function(x):
        n = x.shape[0]
        message = f"{x.shape} is not {n / 2:.1f} pairs, but "
        message += described(n)
        assert n < 9, message
        torch._check(n < 9, lambda: message)
        need(n < 9, str(n))
        logging.getLogger("model").warning("%d rows", n)
        if n > 7:
            raise ValueError(f"{n:3d} rows are too many")
        return -x

    assert_one_artifact(function, (2,), {0: Dim("n", max=8)}, [(5,)])


def writing_the_result(x):
    y = x * 2
    y.t().contiguous().add_(1)
    return y


def writing_the_operand(x):
    y = x * 2
    part = y[:, :4].reshape(-1)
    y.neg_()
    return part


def asking_if_it_is_the_same(x):
    y = x.t()
    return x if y.contiguous() is y else -x


@pytest.mark.parametrize("function", [writing_the_result, writing_the_operand, asking_if_it_is_the_same])
def test_a_model_that_can_tell_a_copy_from_a_view(function):
    assert_one_artifact(function, (3, 8), {1: Dim("n", max=16)}, [(3, 1), (3, 4), (3, 5)])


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
