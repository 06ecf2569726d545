"""`torch.cond`, `torch.while_loop`, and Python numbers that come from the data."""

import pytest
import torch
from torch import nn, randn, tensor
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness.modules import Holder, compiled
from harness.translation import check_calls, check_refused
from models import Function


@pytest.fixture(autouse=True)
def _eagerly():
    """PyTorch's own results come from plain Python, which needs no Dynamo."""
    torch.manual_seed(0)
    with torch.compiler.set_stance("force_eager"):
        yield


def collatz(n):
    def step(n, count):
        return torch.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return torch.while_loop(lambda n, _: n != 1, step, (n, tensor(0)))[1]


def test_a_branch_in_a_loop(device):
    ours = compiled(Function(collatz), tensor(6), device=device)
    assert [int(ours(tensor(n))) for n in (6, 1, 7)] == [8, 0, 16]


def test_branches_with_layers_and_a_loop_inside(device):
    def forward(self, x):
        def halved(x):
            return torch.while_loop(lambda x: x.abs().max() > 0.1, lambda x: (self.a(x) * 0.5,), (x,))[0]

        return torch.cond(x.sum() > 0, halved, lambda x: self.b(x).relu(), (x,))

    model, x = Holder(forward, a=nn.Linear(64, 64, bias=False), b=nn.Linear(64, 64)), randn(2, 64).abs()
    check_calls(model, (x,), (-x,), (x * 1e-3,), device=device)


def test_a_loop_fills_a_buffer_until_its_data_says_stop(device):
    def count_down(n):
        def step(i, left, seen):
            return i + 1, left - 2, seen.index_copy(0, i[None], left[None])

        return torch.while_loop(lambda i, left, _: (i < 8) & (left > 0), step, (tensor(0), n, torch.zeros(8)))

    check_calls(count_down, (tensor(5.0),), (tensor(99.0),), (tensor(-1.0),), device=device)


def doubling(x):
    return torch.while_loop(lambda x: x.sum() < 10, lambda x: (x * 2,), (x,))[0]


def test_a_loop_over_a_dynamic_axis(device):
    calls = [(torch.ones(rows, 2),) for rows in (2, 1, 7)]
    check_calls(doubling, *calls, device=device, dynamic_shapes=(({0: Dim("rows", max=8)},),))


def test_an_exported_program_and_the_backend():
    x = tensor([3.0])
    with torch.compiler.set_stance("default"):
        program = torch.export.export(Function(doubling), (x,))
        through_dynamo = torch.compile(doubling, backend="ferrule", options={"device": "reference"})
        for ours in ferrule.compile(program, device="reference"), through_dynamo:
            assert_close([ours(x), ours(x * 7)], [x * 4, x * 7])


def test_numbers_from_the_data():
    def forward(x, n):
        count, scale = n.item(), x.max().item()
        torch._check(count >= 0)
        torch._check(count <= 4)
        return (
            x * scale + (count - 7) // 2 + (count - 7) % 3,
            x[count],
            x[:count],
            x[count:].sum(0),
            torch.full((2,), count * 0.5),
            torch.arange(count),
            torch.cond(count > 2, torch.sin, torch.cos, (x,)),
            count + 1,
        )

    check_calls(forward, *[(randn(5, 3), tensor(n)) for n in (2, 0, 4)])


def test_a_small_float_from_the_data_is_its_own_remainder():
    ours = compiled(Function(lambda x: torch.full((1,), x.item() % 1.0)), tensor(0.5))
    assert [ours(tensor(x)).item() for x in (2.0**-30, -0.25)] == [2.0**-30, 0.75]


REFUSED = {
    "same structure, shapes and types": lambda x: torch.cond(x.sum() > 0, lambda: x + 1, lambda: x[:2] + 1),
    "must return what it carries": lambda x: torch.while_loop(
        lambda x: x[0] > 0, lambda x: (x.long(),), (x,)
    ),
    "in place": lambda x: torch.cond(x.sum() > 0, lambda: x.add_(1) * 2, lambda: x + 1),
    r"torch\._check": lambda x: torch.ones(x.long().sum().item()),
}


@pytest.mark.parametrize("saying", REFUSED)
def test_refusals(saying):
    check_refused(saying, REFUSED[saying], randn(4))


def test_a_loop_may_run_no_iteration(device):
    ours = compiled(Function(doubling), tensor(3.0), device=device)
    assert [float(ours(tensor(x))) for x in (3.0, 20.0, 3.0)] == [12, 20, 12]
