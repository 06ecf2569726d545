"""Each optimiser against PyTorch's, on supplied gradients."""

import pytest
import torch
from torch import optim

import ferrule
from harness.training import UNUSED, OfParameters, assert_same_state, compile_step, eager_step, weighted_sum

# Each entry is a parameter group.
GROUPS = {
    optim.SGD: [
        {},
        {"momentum": 0.9, "lr": 0.3},
        {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1},
        {"momentum": 0.9, "nesterov": True, "weight_decay": 0.01, "maximize": True},
    ],
    optim.Adam: [
        {},
        {"weight_decay": 0.1, "betas": (0.0, 0.9), "eps": 1e-3},
        {"amsgrad": True, "maximize": True, "betas": (0.3, 0.5), "lr": 0.02},
        {"weight_decay": 0.1, "decoupled_weight_decay": True},
    ],
    optim.AdamW: [{}, {"weight_decay": 0.3, "amsgrad": True}, {"weight_decay": 0}],
}


def supplied(kind):
    """A model with two parameters a group, whose gradients are the rows of the target."""
    torch.manual_seed(0)
    model = OfParameters(lambda *values: torch.stack(values), *torch.randn(2 * len(GROUPS[kind]), 37))
    groups = [
        {"params": list(model.values)[2 * i : 2 * i + 2], **each} for i, each in enumerate(GROUPS[kind])
    ]
    gradients = torch.randn(6, len(model.values), 37) * torch.logspace(-4, 1, 37)
    return model, kind(groups, lr=0.1), [(UNUSED, each) for each in gradients]


@pytest.mark.parametrize("kind", GROUPS)
def test_matches_pytorch(kind, device):
    model, optimizer, batches = supplied(kind)
    step = compile_step(model, weighted_sum, optimizer, batches[0], device)
    for batch in batches:
        step(*batch)
        eager_step(model, weighted_sum, optimizer, batch)
        assert_same_state(step, model)
        for group in optimizer.param_groups:
            group["lr"] *= 0.9
        step.set(lr=[group["lr"] for group in optimizer.param_groups])


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_goes_on_from_the_optimisers_state(kind):
    model, optimizer, batches = supplied(kind)
    for late in model.values[1::2]:
        late.requires_grad_(False)
    for batch in batches[:3]:
        eager_step(model, weighted_sum, optimizer, batch)
    step = compile_step(model.requires_grad_(), weighted_sum, optimizer, batches[0])
    for batch in batches[3:]:
        step(*batch)
        eager_step(model, weighted_sum, optimizer, batch)
    assert_same_state(step, model)


def test_what_it_cannot_follow_is_refused():
    class Clipped(optim.SGD):
        pass

    model, hooked, [batch, *_] = supplied(optim.SGD)
    hooked.register_step_pre_hook(print)
    stranger = optim.SGD([torch.nn.Parameter(torch.ones(1))])
    for optimizer, saying in [
        (optim.RMSprop(model.parameters()), "RMSprop"),
        (Clipped(model.parameters()), "Clipped"),
        (hooked, "hook"),
        (stranger, "neither the model nor the loss"),
    ]:
        with pytest.raises(ferrule.Error, match=saying):
            compile_step(model, weighted_sum, optimizer, batch)
