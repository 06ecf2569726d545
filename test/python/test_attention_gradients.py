"""The backward pass of attention is two kernels, and neither stores scores."""

import math
from functools import partial

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

import ferrule
from harness.driver import inspect
from harness.training import UNUSED, OfParameters, first_gradients, weighted_sum

QUERIES, KEYS = 70, 150
# That of one fused op in f16, whose roundings hide less than those of bf16.
BOUND = 2e-3


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).half().float()


def heads(queries=QUERIES, keys=KEYS, depth=16, shared=2):
    key, value = draw(2, 1, shared, keys, depth)
    return draw(1, 2, queries, depth), key, value


def take_step(function, tensors, device, precision="f16"):
    """Gives the gradients, the result's own, and the families of the launches."""
    model = OfParameters(function, *tensors)
    target = draw(*model(UNUSED).shape)
    optimizer = torch.optim.SGD(model.parameters(), 0, momentum=0.9)
    step = ferrule.compile_training(
        model, weighted_sum, optimizer, (UNUSED, target), device=device, precision=precision, loss_scale=None
    )
    step.seed(1)
    step(UNUSED, target)
    step.save("step.ferrule")
    plan = inspect("step.ferrule")
    families = {kernel["name"]: kernel["family"] for kernel in plan["kernels"]}
    gradients = [x for _, x in sorted(first_gradients(step).items())]
    return gradients, target, [families[launch["kernel"]] for launch in plan["launches"]]


def assert_near(found, exact, bound=BOUND):
    for ours, theirs in zip(found, exact, strict=True):
        assert (ours - theirs).norm() <= bound * theirs.norm()


def check(function, tensors, device, precision="f16", bound=BOUND):
    """Returns the number of attention kernels."""
    found, target, families = take_step(function, tensors, device, precision)
    leaves = [x.double().requires_grad_() for x in tensors]
    assert_near(found, torch.autograd.grad(function(*leaves), leaves, target.double()), bound)
    return families.count("attention")


def distances():
    return torch.arange(KEYS) - torch.arange(QUERIES)[:, None]


def seen_by_some():
    """The first queries see no key."""
    return (distances() < -3) | (distances() > KEYS - 9) & (torch.arange(QUERIES)[:, None] > 2)


FORMS = {
    "plain": attend,
    "causal": partial(attend, is_causal=True),
    "empty_rows": lambda q, k, v: attend(q, k, v, seen_by_some()),
    "bias": lambda q, k, v: attend(q, k, v, distances().to(q.dtype) / 64),
    "padding": lambda q, k, v: attend(q, k, v, torch.arange(KEYS)[None] < 100),
    "soft_cap": lambda q, k, v: (5 * torch.tanh(q @ k.mT / 20)).softmax(-1) @ v,
    "filled": lambda q, k, v: (q @ k.mT / 4).masked_fill(distances() > 30, -math.inf).softmax(-1) @ v,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form, device):
    assert check(FORMS[form], heads(), device) == 3


@pytest.mark.parametrize(
    ("queries", "keys", "depth"), [(200, 200, 64), (130, 20, 40), (17, 70, 128), (33, 33, 5)]
)
def test_sizes(queries, keys, depth, device):
    assert check(partial(attend, is_causal=True), heads(queries, keys, depth), device) == 3


def test_bf16(device):
    assert check(attend, heads(), device, "bf16", bound=1e-2) == 3


def test_grouped_heads(device):
    assert check(partial(attend, enable_gqa=True), heads(shared=1), device) == 3


def test_one_projection_gives_all_three(device):
    def split_and_attend(x):
        return attend(*x.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)).transpose(1, 2)

    assert check(split_and_attend, [draw(2, 40, 96)], device) == 3


def test_a_row_of_huge_biases_still_has_equal_shares(device):
    """Added to such a peak, the logarithm of the sum would be lost, and each share would be 1."""

    def hidden(q, k, v):
        return attend(q, k, v, torch.full((QUERIES, KEYS), torch.finfo(torch.float32).min, dtype=q.dtype))

    found, target, families = take_step(hidden, heads(), device)
    assert families.count("attention") == 3
    assert_near(found[2:], [target.sum(-2, keepdim=True).expand(-1, -1, KEYS, -1) / KEYS])


def test_dropout_draws_what_the_reference_does(device):
    function = partial(attend, dropout_p=0.25, is_causal=True)
    found, _, families = take_step(function, heads(), device)
    assert families.count("attention") == 3
    assert_near(found, take_step(function, heads(), "reference", "strict")[0])


def test_a_bias_with_a_gradient_stores_the_scores(device):
    assert check(attend, [*heads(), draw(QUERIES, KEYS)], device) == 0


def test_scores_that_have_no_gradient(device):
    def mixed(q, k, v):
        return ((q @ k.mT).detach() / 4).softmax(-1) @ v + q + k[..., :QUERIES, :]

    assert check(mixed, heads(), device) == 3
