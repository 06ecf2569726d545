"""Elements that a mask selects, and mixtures of experts, whose shapes depend on the data."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn, tensor
from transformers import MixtralConfig, MixtralModel

import ferrule
from harness.modules import Holder, compiled
from harness.translation import check, check_calls, check_refused, run

pytestmark = pytest.mark.usefixtures("seeded")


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


# With some selected, none, one and all.
SELECTED = [(x,) for x in (randn(6, 4, generator=torch.Generator().manual_seed(1)), -torch.ones(6, 4))]
SELECTED += [(torch.eye(6, 4).flip(0) - 0.5,), (torch.arange(1.0, 25).view(6, 4),)]


def test_results_come_trimmed(device):
    def select(x):
        rows = x[x[:, 0] > 0]
        return rows * 2, rows.t(), rows.flatten(), x.nonzero(), torch.where(x > 0)[1], rows.shape[0]

    check_calls(select, *SELECTED, device=device)


def test_ops_that_depend_on_the_place_among_the_selected():
    def along(x):
        y, rows = x[x > 0], x[x[:, 0] > 0]
        both = torch.cat([y, x[0], x[x < 0]])
        filled = y.clone()
        filled[filled > 1] = 0
        return (
            *(
                y.cumsum(0),
                y.softmax(0),
                y.flip(0),
                y.prod(),
                (y > 1).any(),
                filled,
                y[y > 1],
                (y > 1).nonzero(),
            ),
            *(y[:3], y[1::2], y[-2:], both, both[-1], both[tensor([1, -2])], both.max(), both.argmin()),
            *(
                *y.sort(),
                *y.sort(descending=True),
                y.topk(min(3, y.shape[0])).values,
                rows[rows[:, 1].argsort()],
            ),
            *(rows.view(-1, 2), rows.flatten().view(-1, 4), torch.stack([y, -y], 1), rows[:, [3, 0]]),
            *(torch.arange(y.shape[0]) + y, y.new_ones(y.shape[0], 2), y / y.numel(), rows.max(1).indices),
            x.index_put((x > 0,), y.cumsum(0)),
        )

    check_calls(along, *SELECTED)


def test_selections_by_different_masks_meet_in_order():
    def meet(x):
        return x[x > 0] + x[x < 0], x.index_put((x > 0,), x[x < 0])

    check_calls(meet, (tensor([1.0, -2, -3, 4, 0]),), (tensor([1.0, 2, -3, 4, 0]),))


def at_most_two(n):
    torch._check(n >= 1)
    torch._check(n <= 2)
    return n


def unequal(x):
    return (x[x > 0] + x[x < 0]).sum()


TWO_OF_EACH, THREE_AND_TWO, NONE = tensor([[1.0, -2, 3, -4, 0], [1, -2, 3, -4, 5], [0, -2, -3, -4, -5]])
# Each has an input that PyTorch rejects.
REJECTED = {
    "unequal sizes": (lambda x: x[x > 0] > x[x < 0], THREE_AND_TWO),
    "an unequal write": (lambda x: x.index_put((x < 0,), x[x > 0]), THREE_AND_TWO),
    "too many values": (lambda x: x.index_put((x > 0,), x[:2]), NONE),
    "an empty maximum": (lambda x: x[x > 0].max(), NONE),
    "a short topk": (lambda x: x[x > 0].topk(2).values, NONE),
    "an index": (lambda x: x[x > 0][1], NONE),
    "indices": (lambda x: x[x > 0][tensor([0, -2])], NONE),
    "an upper bound": (lambda x: torch.arange(at_most_two((x > 0).sum().item())), THREE_AND_TWO),
    "a lower bound": (lambda x: x[: at_most_two((x > 0).sum().item())].sum(), NONE),
    "a bound on a size": (lambda x: torch.arange(at_most_two(x[x > 0].shape[0]) * 2), THREE_AND_TWO),
    "in a loop": (lambda x: ferrule.loop(2, lambda _, y: y + unequal(x), x), THREE_AND_TWO),
}


@pytest.mark.parametrize("name", REJECTED)
def test_a_size_that_pytorch_rejects_fails_the_call(name):
    function, wrong = REJECTED[name]
    ours = check_calls(function, (TWO_OF_EACH,))
    with pytest.raises((RuntimeError, IndexError)):
        function(wrong)
    with pytest.raises(ferrule.InputError, match="PyTorch rejects"):
        ours(wrong)


def test_a_replay_shows_the_failure_of_a_branch_that_it_takes(device):
    model = Holder(lambda _, x: torch.cond(x[0] > 0, unequal, torch.sum, (x,)))
    ours = compiled(model, TWO_OF_EACH, device=device)
    assert (ours(TWO_OF_EACH), ours(-THREE_AND_TWO)) == (-2, -3)
    ours.set_input(THREE_AND_TWO)
    ours.replay()
    assert ours.get_output().isnan()
    assert ours.get_output("$wrong_size")


def test_a_model_that_cannot_fail_has_no_further_output():
    ours = compiled(Holder(lambda _, x, i: (x[x > 0] * x[x > 0]).sum() + x[i]), TWO_OF_EACH, tensor(1))
    assert len(ours.info()["outputs"]) == 1


def test_a_result_with_two_sizes_from_the_data_is_refused():
    check_refused("depends on the data", lambda x: x[x > 0][:, None] * x[x < 0], randn(6))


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
