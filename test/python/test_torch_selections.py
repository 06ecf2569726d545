"""Elements that a mask selects, and mixtures of experts, whose shapes depend on the data."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn, tensor
from transformers import MixtralConfig, MixtralModel

from harness.modules import Holder
from harness.translation import check, check_refused, run


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_updates_under_a_mask(device):
    def update(x, row):
        doubled, logs, rows, columns, filled, spread = (x.clone() for _ in range(6))
        doubled[doubled > 0] *= 2
        logs[x > 0] = x[x > 0].log() + (x + row)[x > 0]
        rows[x[:, 1] > 0] = x[x[:, 1] > 0].softmax(-1) * row
        columns[:, row > 0] -= 1
        filled[x[:, 1] > 0] = row
        spread[tensor([True, False, True]) & (x[:, 1] == x[:, 1])] = x[1:]
        return doubled, logs, rows, columns, filled, spread

    x = tensor([[-1, 2, 0, math.nan], [3, -4, -math.inf, 5], [0.5, 6, -7, 8]])
    check(update, x, tensor([1.0, -2, 3, -4]), device=device)


def test_sums_of_selected_elements():
    def sums(x):
        rows = x[x[:, 0] > 0]
        return (
            x[x > 0].log().sum(),
            x[x > 9].mean(),
            rows.mean(0),
            rows.mean(),
            x.masked_select(x[0] > 0).sum(),
        )

    check(sums, tensor([[1.0, -2], [-3, math.nan], [5, -6]]))


REFUSED = {
    "a result": lambda x: x[x > 0] * 2,
    "a running sum": lambda x: x.index_put((x > 0,), x[x > 0].cumsum(0)),
    "a softmax over the selected": lambda x: x.index_put((x > 0,), x[x > 0].softmax(0)),
    "a reversal": lambda x: x.index_put((x > 0,), x[x > 0].flip(0)),
    "another mask": lambda x: x.index_put((x > 0,), x[x < 0]),
    "two masks": lambda x: (x[x > 0] + x[x < 0]).sum(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_what_depends_on_the_place_among_the_selected(name):
    check_refused("depends on the data|mask", REFUSED[name], randn(6))


def test_experts_that_each_take_their_own_tokens():
    def mixture(self, x):
        shares, chosen = self.router(x).softmax(-1).topk(2)
        y = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            tokens, ranks = torch.where(chosen == number)
            y.index_add_(0, tokens, F.silu(expert(x[tokens])) * shares[tokens, ranks, None])
        return y

    experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
    check(Holder(mixture, router=nn.Linear(4, 3), experts=experts), randn(5, 4))


@pytest.mark.parametrize("ends", [[1, 1, 2, 11], [1, 1, 2, 2]], ids=str)
def test_a_grouped_product_with_uneven_groups(ends):
    x, weights = randn(ends[-1], 8).bfloat16(), randn(4, 8, 8).bfloat16()
    actual = run(lambda x, w, ends: F.grouped_mm(x, w, offs=ends), x, weights, tensor(ends).int())
    parts = zip(x.float().tensor_split(ends[:-1]), weights.float(), strict=True)
    torch.testing.assert_close(actual, torch.cat([rows @ weight for rows, weight in parts]).bfloat16())


def test_mixtral():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = MixtralConfig(
        vocab_size=20, num_hidden_layers=1, num_local_experts=4, initializer_range=0.3, **sizes
    )
    model = Holder(lambda self, x: self.model(x, use_cache=False)[0], model=MixtralModel(config))
    check(model, torch.randint(20, (1, 6)))
