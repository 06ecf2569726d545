"""Each optimiser against PyTorch's, on supplied gradients."""

import pytest
import torch
from torch import optim
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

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


@pytest.mark.filterwarnings("error:.*lr_scheduler")
@pytest.mark.parametrize("kind", GROUPS)
def test_follows_a_scheduler_that_cycles_the_momentum(kind, device):
    (model, optimizer, batches), (twin, twins, _) = supplied(kind), supplied(kind)
    schedulers = [optim.lr_scheduler.OneCycleLR(each, 0.1, total_steps=8) for each in (optimizer, twins)]
    step = compile_step(model, weighted_sum, optimizer, batches[0], device)
    for batch in batches:
        step(*batch)
        eager_step(twin, weighted_sum, twins, batch)
        for scheduler in schedulers:
            scheduler.step()
    assert_same_state(step, twin)


@pytest.mark.parametrize("kind", GROUPS)
def test_follows_every_number_of_a_group(kind):
    model, optimizer, batches = supplied(kind)
    step = compile_step(model, weighted_sum, optimizer, batches[0])
    changes = [{}, {"weight_decay": 0.2, "eps": 0.1}, {"momentum": 0.0}, {"betas": (0.5, 0.6)}]
    changes += [{"momentum": 0.5, "dampening": 0.4}, {"weight_decay": 0.0, "lr": torch.tensor(0.01)}]
    for batch, change in zip(batches, changes, strict=True):
        for group, first in zip(optimizer.param_groups, GROUPS[kind], strict=True):
            moves = "momentum" in first and "nesterov" not in first
            group.update({k: x for k, x in change.items() if k in group and (moves or k != "momentum")})
        step.run(*batch)
        eager_step(model, weighted_sum, optimizer, batch)
        assert_same_state(step, model)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (lambda o: o.param_groups[0].update(momentum=0.9), "momentum was 0"),
        (lambda o: o.param_groups[1].update(maximize=True), "maximize"),
        (lambda o: o.add_param_group({"params": [torch.nn.Parameter(torch.ones(1))]}), "number of groups"),
        (lambda o: o.param_groups[0]["params"].pop(), "other parameters"),
        (lambda o: o.param_groups[0]["params"][0].requires_grad_(False), "frozen"),
        (lambda o: o.load_state_dict(o.state_dict()), "load_state_dict"),
        (lambda o: o.register_step_post_hook(print), "hook"),
    ],
)
def test_a_later_change_that_it_cannot_follow_is_refused(change, saying):
    model, optimizer, [batch, *_] = supplied(optim.SGD)
    step = compile_step(model, weighted_sum, optimizer, batch)
    change(optimizer)
    with pytest.raises(ferrule.Error, match=saying):
        step(*batch)
    assert_same_state(step, model)
    step.save_checkpoint("rescued.safetensors")


@pytest.mark.parametrize("register", [register_optimizer_step_pre_hook, register_optimizer_step_post_hook])
def test_a_global_hook_is_refused(register):
    model, optimizer, [batch, *_] = supplied(optim.SGD)
    with register(print), pytest.raises(ferrule.ModelError, match="global hook"):
        compile_step(model, weighted_sum, optimizer, batch)


def test_adam_and_adamw_do_not_take_each_others_checkpoints():
    model, _, [batch, *_] = supplied(optim.SGD)
    steps = [
        compile_step(model, weighted_sum, kind(model.parameters()), batch)
        for kind in (optim.Adam, optim.AdamW)
    ]
    for writer, reader in steps, steps[::-1]:
        writer.save_checkpoint("step.safetensors")
        with pytest.raises(ferrule.InputError, match=r"of AdamW?, but"):
            reader.load_checkpoint("step.safetensors")


def test_each_step_object_has_its_own_masks_and_a_seed_repeats_them():
    model, batch = (
        torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Dropout()),
        (torch.ones(8, 4), torch.randn(8, 16)),
    )

    def two_losses():
        torch.manual_seed(1)
        steps = [compile_step(model, weighted_sum, optim.SGD(model.parameters()), batch) for _ in range(2)]
        return [float(step(*batch)) for step in steps]

    first, second = two_losses()
    assert first != second
    assert two_losses() == [first, second]
