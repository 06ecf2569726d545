"""Random numbers in inference: their distributions, and what a seed repeats."""

import math

import pytest
import torch
from torch import tensor, zeros

import ferrule
from harness.modules import Holder, compiled
from harness.translation import check_refused

COUNT = 20_000
SHARES = tensor([0.1, 0, 0.6, 0.3])


def drawn(function, *inputs, device="reference"):
    ours = compiled(Holder(lambda _, *x: function(*x)), *inputs, device=device)
    ours.seed(1)
    return ours


def test_distributions(device):
    def draw(x):
        return {
            "uniform": torch.rand_like(x),
            "normal": torch.randn(COUNT),
            "integers": torch.randint(-3, 4, (COUNT,)),
            "bernoulli": torch.bernoulli(x + 0.25),
            "exponential": torch.empty_like(x).exponential_(2),
            "multinomial": torch.multinomial(SHARES + x[:4], COUNT, replacement=True),
            "without replacement": torch.multinomial(SHARES + x.view(-1, 1), 2),
        }

    y = drawn(draw, x := zeros(COUNT), device=device)(x)
    moments = {"uniform": (0.5, 1 / 12), "normal": (0, 1), "integers": (0, 4), "bernoulli": (0.25, 3 / 16)}
    for name, (mean, variance) in (moments | {"exponential": (0.5, 0.25)}).items():
        assert y[name].double().mean() == pytest.approx(mean, abs=5 * math.sqrt(variance / COUNT)), name
        assert y[name].double().var() == pytest.approx(variance, rel=0.1), name
    assert y["integers"].unique().tolist() == [*range(-3, 4)]
    first, second = y["without replacement"].t()
    for picks in y["multinomial"], first:
        torch.testing.assert_close(picks.bincount() / COUNT, SHARES, rtol=0.1, atol=0)
    assert (first != second).all()
    assert (second != 1).all()


def test_each_draw_call_and_iteration_is_fresh_until_the_seed_is_set(device):
    def draw(x):
        def body(_, latest, _before):
            return torch.randn_like(x), latest

        return torch.stack([torch.randn_like(x), torch.randn_like(x), *ferrule.loop(2, body, x, x)])

    ours = drawn(draw, x := zeros(2000), device=device)
    draws = torch.cat([ours(x), ours(x)])
    assert (draws.corrcoef() - torch.eye(8)).abs().max() < 0.11
    ours.seed(1)
    assert torch.equal(ours(x), draws[:4])
    ours.seed(2)
    assert not torch.equal(ours(x), draws[:4])


def test_a_shape_gets_the_same_numbers_whether_or_not_it_may_vary(device):
    model, x = Holder(lambda _, x: x + torch.rand_like(x)), zeros(3, 5, 2)
    sizes = {0: torch.export.Dim("rows", min=0, max=8), 1: torch.export.Dim("columns", min=0, max=9)}
    fixed, varying = (compiled(model, x, device=device, dynamic_shapes=each) for each in (None, ((sizes,),)))
    fixed.seed(1)
    varying.seed(1)
    assert torch.equal(fixed(x), varying(x))


def test_two_random_masks_are_not_taken_for_one():
    def count(x):
        return x[torch.rand_like(x) < 0.5], x[torch.rand_like(x) < 0.5]

    first, second = drawn(count, x := torch.arange(64.0))(x)
    assert first.tolist() != second.tolist()


def test_the_backend_follows_manual_seed():
    noisy = torch.compile(lambda x: x + torch.rand(8), backend="ferrule", options={"device": "reference"})

    def seeded():
        torch.manual_seed(3)
        return [noisy(zeros(8)).tolist() for _ in range(2)]

    noisy(zeros(8))
    first = seeded()
    assert first == seeded()
    assert first[0] != first[1]


def test_a_generator_of_the_models_own_is_refused():
    model = Holder(lambda s, x: x + torch.randn(4, generator=s.generator), generator=torch.Generator())
    check_refused(r"torch\.Generator", model, zeros(4))


def test_a_seed_that_the_model_sets_is_refused():
    def fixed_noise(x):
        torch.manual_seed(7)
        return x + torch.randn(4)

    torch.manual_seed(1)
    check_refused("sets the seed", fixed_noise, zeros(4))
    assert torch.initial_seed() == 1
