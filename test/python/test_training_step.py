"""`TrainingStep`: its state, its checkpoints and its mistakes."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from harness.driver import outputs_of
from harness.training import assert_same_state, assert_trains_alike, compile_step, eager_step

BATCH = tuple(torch.randn(2, 16, 8, generator=torch.Generator().manual_seed(0)))


class Mixed(nn.Module):
    """Has a parameter of each kind that an optimiser leaves alone."""

    def __init__(self):
        super().__init__()
        self.frozen, self.trained, self.unlisted, self.unused, self.detached = (
            nn.Linear(8, 8) for _ in range(5)
        )
        self.frozen.requires_grad_(False)
        self.register_buffer("average", torch.zeros(8), persistent=False)

    def forward(self, x):
        y = self.unlisted(self.trained(self.frozen(x)).tanh())
        with torch.no_grad():
            self.average.lerp_(y.mean(0), 0.5)
            offset = self.detached(x)
        return y + offset * self.average


class LearntScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, y, target):
        return F.l1_loss(y * self.scale, target)


def noisy_step(seed, device):
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Linear(8, 8).requires_grad_(False), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 8)
    )
    model.spare = nn.Parameter(torch.randn(3))
    return compile_step(model, F.mse_loss, torch.optim.AdamW(model.parameters(), 0.1), BATCH, device)


def test_parameters_without_a_gradient_are_left_alone(device):
    torch.manual_seed(0)
    model, loss_fn = Mixed(), LearntScale()
    listed = [x for name, x in model.named_parameters() if not name.startswith("unlisted")]
    optimizer = torch.optim.AdamW([*listed, loss_fn.scale], 0.05, weight_decay=0.5)
    step = assert_trains_alike(model, loss_fn, optimizer, BATCH, 3, device)
    states = {each["name"] for each in step.info()["weights"] if each["state"]}
    assert {name for name in states if not name.startswith("$")} == {
        "trained.weight",
        "trained.bias",
        "average",
    }


def test_a_loss_may_hold_the_models_parameters():
    torch.manual_seed(0)
    model = nn.Linear(8, 8)
    weight = model.weight

    def loss_fn(y, target):
        return F.mse_loss(y, target) + weight.square().sum() + sum(x.abs().sum() for x in model.parameters())

    with torch.no_grad():
        step = compile_step(model, loss_fn, torch.optim.SGD(model.parameters(), 0.1), BATCH)
    step(*BATCH)
    eager_step(model, loss_fn, torch.optim.SGD(model.parameters(), 0.1), BATCH)
    assert_same_state(step, model)


def test_a_checkpoint_resumes_bit_for_bit(device):
    step = noisy_step(0, device)
    step(*BATCH)
    step.set(lr=0.03)
    step.save_checkpoint("step.safetensors")
    assert safetensors.torch.load_file("step.safetensors").keys() > step.state_dict().keys()
    losses = [step(*BATCH) for _ in range(2)]

    resumed = noisy_step(1, device)
    resumed.save("step.ferrule")
    resumed.load_checkpoint("step.safetensors")
    resumed.set_input(input=BATCH[0], target=BATCH[1])
    for loss in losses:
        resumed.replay()
        assert resumed.get_output() == loss
    torch.testing.assert_close(resumed.state_dict(), step.state_dict(), rtol=0, atol=0)

    np.save("x.npy", BATCH[0].numpy())
    np.save("target.npy", BATCH[1].numpy())
    flags = ["--input=input=x.npy", "--input=target=target.npy", "--device", device, "--steps", 2]
    assert (
        outputs_of("run", "step.ferrule", "--weights", "step.safetensors", *flags)["loss"] == losses[1].item()
    )


def test_a_saved_step_goes_on_from_its_state(device):
    step = noisy_step(0, device)
    step(*BATCH)
    step.save("step.ferrule")
    loaded = ferrule.load("step.ferrule", device)
    assert [loaded(*BATCH) for _ in range(2)] == [step(*BATCH) for _ in range(2)]


def test_mistakes_change_nothing():
    step = noisy_step(0, "reference")
    before = step.get_weights()
    step.save_checkpoint("good")
    tensors = {name: x + ("decoupled" not in name) for name, x in safetensors.torch.load_file("good").items()}
    safetensors.torch.save_file(step.state_dict(), "weights_only")
    safetensors.torch.save_file(tensors | {"3.bias": torch.ones(2)}, "other_shape")
    safetensors.torch.save_file(tensors | {"extra": torch.ones(2)}, "other_model")
    Path("halved").write_bytes(Path("good").read_bytes()[:-100])
    Path("empty").touch()
    files = {
        "weights_only": "lacks",
        "other_shape": "3.bias",
        "other_model": "extra",
        "halved": "damaged",
        "empty": "damaged",
        "absent": "cannot read",
    }
    for name, saying in files.items():
        with pytest.raises(ferrule.InputError, match=saying):
            step.load_checkpoint(name)
    with pytest.raises(ferrule.InputError, match="cannot write"):
        step.save_checkpoint("absent/step")
    for rate in -1, float("nan"), "fast", [0.1, 0.1]:
        with pytest.raises(ferrule.InputError, match=r"lr|learning rate"):
            step.set(lr=rate)
    for seed in -1, 2**53, 0.5:
        with pytest.raises(ferrule.InputError, match="seed"):
            step.seed(seed)
    with pytest.raises(ferrule.InputError, match="target"):
        step(BATCH[0], BATCH[1][:1])
    np.testing.assert_equal(step.get_weights(), before)


def test_a_failed_save_keeps_the_old_checkpoint(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    step = noisy_step(0, "reference")
    Path("folder").mkdir()
    Path("folder/step").write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(ferrule.InputError, match="No space"):
        step.save_checkpoint("folder/step")
    assert [path.read_text() for path in Path("folder").iterdir()] == ["old"]


def test_wrong_arguments_are_refused():
    model = nn.Linear(8, 8)
    optimizer, hooked = torch.optim.SGD(model.parameters()), nn.MSELoss()
    hooked.register_full_backward_hook(print)
    for arguments, saying in [
        (("model.onnx", F.mse_loss, optimizer, BATCH), "nn.Module"),
        ((model, "mse", optimizer, BATCH), "module or a function"),
        ((model, F.mse_loss, optimizer, BATCH[0]), "then the target"),
        ((model, nn.MSELoss(reduction="none"), optimizer, BATCH), "one float"),
        ((model, hooked, optimizer, BATCH), "backward hook"),
    ]:
        with pytest.raises(ferrule.Error, match=saying):
            compile_step(*arguments)


@pytest.mark.torch_cuda
def test_a_model_on_the_gpu_keeps_its_loss_there(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(16, 16, 1), nn.BatchNorm1d(16), nn.Dropout(0.0), nn.RMSNorm(8)).cuda()
    batch = [torch.randn(4, 16, 8, device="cuda") for _ in range(2)]
    step = assert_trains_alike(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), batch, 3, "cuda")
    torch.cuda._sleep(1_000_000_000)
    loss = step(*batch)
    assert not torch.cuda.current_stream().query()
    assert loss.is_cuda


@pytest.mark.gpu
def test_a_profile_has_phases_and_takes_no_step():
    step = noisy_step(0, "cuda")
    step(*BATCH)
    before = step.get_weights()
    for graph in True, False:
        profile = step.profile(*BATCH, steps=2, graph=graph)
        phases = {phase for kernel in profile.kernels for phase in kernel.phase.split("+")}
        assert phases >= {"forward", "backward", "optimiser"}
        assert "optimiser]" in profile.table(top=100)
    np.testing.assert_equal(step.get_weights(), before)


def test_reset_keeps_the_present_learning_rate():
    model, batch = nn.Linear(4, 2), (torch.randn(3, 4), torch.randn(3, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9)
    step = compile_step(model, F.mse_loss, optimizer, batch)
    optimizer.param_groups[0]["lr"] = 0.1
    first = [step(*batch) for _ in range(3)]
    step.reset()
    assert [step(*batch) for _ in range(3)] == first
