"""What a step does with its gradients: clipping, accumulation, loss scaling and the moving average."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import ferrule
from accuracy import relative_error
from ferrule.training.importer import import_step
from ferrule.training.settings import GROWTH_INTERVAL, LEAST_SCALE, Settings
from harness.training import (
    UNUSED,
    OfParameters,
    assert_same_state,
    changes_since,
    compile_step,
    eager_step,
    weighted_sum,
)
from locations import REPOSITORY


def normed_mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16, bias=False), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 3))


def batches(count):
    return [(torch.randn(8, 6), 9 * torch.randn(8, 3)) for _ in range(count)]


def flat(state):
    return torch.cat([x.detach().flatten().double() for x in state.values()])


def step_of_gradients(start, optimizer, device, **options):
    """The target of each call is the gradient of the one parameter."""
    model = OfParameters(lambda w: w, start)
    return compile_step(
        model, weighted_sum, optimizer(model.parameters()), (UNUSED, start), device, **options
    )


def unit_sgd(parameters):
    return torch.optim.SGD(parameters, 1)


def test_clipping_accumulation_and_the_average_follow_pytorch(device):
    model, calls = normed_mlp(), batches(6)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    options = {"max_grad_norm": 2.0, "accumulate": 2, "ema_decay": 0.75}
    step = compile_step(model, F.mse_loss, optimizer, calls[0], device, **options)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.75))
    average.update_parameters(model)
    calls[4:] = [(x, y / 100) for x, y in calls[4:]]
    norms = []
    for number, (x, y) in enumerate(calls):
        loss = F.mse_loss(model(x), y)
        (loss / 2).backward()
        torch.testing.assert_close(step(x, y), loss.detach())
        if number % 2:
            norms.append(nn.utils.clip_grad_norm_(model.parameters(), 2.0).item())
            optimizer.step()
            optimizer.zero_grad()
            average.update_parameters(model)
        assert step.grad_norm() == pytest.approx(norms[-1] if norms else 0, rel=1e-5)
        assert_same_state(step, model)
    assert norms[0] > 2 > norms[-1]
    torch.testing.assert_close(step.state_dict(ema=True), dict(average.module.state_dict()))


def test_a_skipped_step_changes_only_the_scale(device):
    def adamw(parameters):
        return torch.optim.AdamW(parameters, 0.1, weight_decay=0.1)

    step, seen = step_of_gradients(torch.ones(1), adamw, device, loss_scale=1024), []
    for gradient in 1, math.inf, 1:
        step(UNUSED, torch.tensor([float(gradient)]))
        weights = step.get_weights()
        seen.append((weights["values.0"].item(), weights["$step.values.0"], step.loss_scale()))
    assert seen == [
        (pytest.approx(0.89), 1, 1024),
        (pytest.approx(0.89), 1, 512),
        (pytest.approx(0.7811), 2, 512),
    ]


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_skipped_step_takes_back_its_buffers(accumulate):
    model, calls = normed_mlp(), batches(accumulate)
    options = {"loss_scale": 8, "accumulate": accumulate, "ema_decay": 0.5}
    step = compile_step(model, F.mse_loss, torch.optim.Adam(model.parameters()), calls[0], **options)
    losses = [step(*batch) for batch in calls]
    before = step.get_weights()
    for x, y in [(calls[0][0] * math.inf, calls[0][1]), *calls[1:]]:
        step(x, y)
    changed = {name for name in changes_since(before, step) if "_sum." not in name and "_update." not in name}
    assert changed == {"$loss_scale", "$finite_steps"}
    assert all(step(*batch) < loss for batch, loss in zip(calls, losses, strict=True))
    assert "0.weight" in changes_since(before, step)


def test_the_scale_grows_and_never_reaches_zero():
    step = step_of_gradients(torch.ones(1), unit_sgd, "reference", loss_scale=LEAST_SCALE)
    step(UNUSED, torch.tensor([math.nan]))
    step.set_weights({"$finite_steps": torch.tensor(GROWTH_INTERVAL - 2)})
    for factor in 1, 2, 2:
        step(UNUSED, torch.ones(1))
        assert step.loss_scale() == factor * LEAST_SCALE


@pytest.mark.parametrize("scale", [None, 2.0**16])
def test_clipping_comes_after_unscaling(scale, device):
    step = step_of_gradients(torch.zeros(2), unit_sgd, device, loss_scale=scale, max_grad_norm=1)
    step(UNUSED, torch.tensor([3.0, 4.0]))
    assert step.grad_norm() == pytest.approx(5)
    assert step.state_dict()["values.0"].tolist() == pytest.approx([-0.6, -0.8])


def test_the_norm_does_not_overflow_f16(device):
    step = step_of_gradients(torch.zeros(2).half(), unit_sgd, device, loss_scale=256, max_grad_norm=1)
    for expected in [0, 0], [-0.6, -0.8]:  # 400 times 256 is beyond f16.
        step(UNUSED, torch.tensor([300, 400]).half())
        assert step.state_dict()["values.0"].equal(torch.tensor(expected).half())
    assert (step.grad_norm(), step.loss_scale()) == (500, 128)


def test_a_tied_weight_counts_once_in_the_norm(device):
    model = OfParameters(lambda p, tied, q: p + 2 * tied + 4 * q, *torch.zeros(3, 1))
    model.values[1] = model.values[0]
    batch = UNUSED, torch.ones(1)
    step = compile_step(model, weighted_sum, unit_sgd(model.parameters()), batch, device, max_grad_norm=1)
    step(*batch)
    assert step.grad_norm() == pytest.approx(5)
    assert flat(step.state_dict()).tolist() == pytest.approx([-0.6, -0.6, -0.8])


class Autocast(nn.Sequential):
    def forward(self, x):
        with torch.autocast("cpu", torch.float16):
            return super().forward(x).float()


@pytest.mark.parametrize("way", ["precision", "autocast", "parameters"])
def test_small_gradients_survive_f16(way, device):
    def loss_fn(y, target):
        return 1e-6 * F.mse_loss(y.float(), target)

    torch.manual_seed(0)
    exact = nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Linear(16, 3)).half().float()
    model, x, target = copy.deepcopy(exact), torch.randn(64, 6), torch.randn(64, 3)
    if way != "precision":
        model = Autocast(*model) if way == "autocast" else model.half()
    batch, start = (x.half() if way == "parameters" else x, target), flat(exact.state_dict())
    optimizer = torch.optim.SGD(model.parameters(), 1e7)
    step = compile_step(model, loss_fn, optimizer, batch, device, "f16" if way == "precision" else "auto")
    step(*batch)
    eager_step(exact, loss_fn, torch.optim.SGD(exact.parameters(), 1e7), (x, target))
    assert relative_error(flat(step.state_dict()) - start, flat(exact.state_dict()) - start) < 1e-2


def test_a_plain_step_has_no_state_for_any_option():
    model = normed_mlp()
    optimizer = torch.optim.SGD(model.parameters())
    step = import_step(model, F.mse_loss, optimizer, batches(1)[0], settings=Settings(precision="bf16"))
    own = {name for name in step.imported.network.weights if name.startswith("$")}
    assert own == {"$lr.0", "$weight_decay.0"}


def test_checkpoints_hold_the_states_of_the_options():
    def make(**options):
        model = normed_mlp()
        return compile_step(model, F.mse_loss, torch.optim.Adam(model.parameters(), 0.1), calls[0], **options)

    calls = batches(4)
    step, plain = make(max_grad_norm=1, accumulate=2, loss_scale=64, ema_decay=0.5), make()
    for number, batch in enumerate(calls):
        step(*batch)
        step.save_checkpoint(f"after{number + 1}")
    end = step.get_weights()
    step.reset()
    step.load_checkpoint("after3")
    step(*calls[3])
    assert not changes_since(end, step)

    before = plain.get_weights()
    with pytest.raises(ferrule.InputError, match=r"between two updates.*accumulate=2"):
        plain.load_checkpoint("after3")
    assert not changes_since(before, plain)
    plain.load_checkpoint("after4")
    torch.testing.assert_close(plain.state_dict(), step.state_dict(), rtol=0, atol=0)

    plain(*calls[0])
    plain.save_checkpoint("after3")
    step(calls[0][0], calls[0][1] * math.inf)
    step.load_checkpoint("after3")
    torch.testing.assert_close(step.state_dict(ema=True), plain.state_dict(), rtol=0, atol=0)
    assert (step.loss_scale(), step.get_weights()["$accumulated"]) == (64, 0)

    with pytest.raises(ferrule.InputError, match="max_grad_norm"):
        plain.grad_norm()
    with pytest.raises(ferrule.InputError, match="ema_decay"):
        plain.state_dict(ema=True)


def test_a_checkpoint_of_version_1_resumes_in_f16():
    """It was written after two steps on this batch."""
    model = nn.Linear(2, 1)
    model.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.zeros(1)})
    batch = torch.tensor([[1.0, 2.0], [3.0, -1.0]]), torch.tensor([[0.5], [1.0]])
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    step = compile_step(model, F.mse_loss, optimizer, batch, "sim", "f16")
    step.load_checkpoint(REPOSITORY / "test" / "kept" / "v1" / "sgd.safetensors")
    assert step.loss_scale() == 2**16
    for _ in range(8):  # The scale first has to come down.
        if not step.get_weights()["$finite_steps"]:
            step(*batch)
    for _ in range(3):
        eager_step(model, F.mse_loss, optimizer, batch)
    assert_same_state(step, model, 1e-3)


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("max_grad_norm", [0, -1, math.nan, "1", True]),
        ("accumulate", [0, 1.5, None, True]),
        ("loss_scale", [0, math.inf, "dynamic", False]),
        ("ema_decay", [1, -0.1, math.nan, "0.9"]),
        ("kwargs", [[1], {1: 2}, {"target": 1}, {"no name": 1}]),
        ("process_group", ["nccl", -100]),
    ],
)
def test_wrong_options_are_refused(option, values):
    for value in values:
        with pytest.raises(ferrule.InputError, match=option):
            step_of_gradients(torch.ones(1), unit_sgd, "reference", **{option: value})
