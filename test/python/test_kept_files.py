"""Artifacts and checkpoints that earlier builds wrote still load and run. test/kept/make writes them."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file

from harness import models
from harness.accuracy import relative_error
from harness.driver import compile_artifact, outputs_of
from harness.dtypes import F32
from harness.training import assert_same_state, compile_step, eager_step
from locations import HOME, REPOSITORY

KEPT = REPOSITORY / "test" / "kept"
VERSIONS = sorted(folder.name for folder in KEPT.glob("v*"))


def assert_takes_a_step(artifact, device, weights, *flags):
    x = np.random.default_rng(0).standard_normal((4, 32), np.float32)
    np.save("x.npy", x)
    command = ["run", artifact, "--device", device, "--input", "x=x.npy", "--checkpoint", "after.safetensors"]
    y, after = outputs_of(*command, *flags)["y"], load_file("after.safetensors")
    z = x.astype(np.float64) @ weights["mix"].T
    assert relative_error(y, z * weights["gain"]) <= F32.network_bound
    assert relative_error(after["gain"], weights["gain"] - z.sum(0)) <= F32.network_bound
    assert after["steps"] == weights["steps"] + 1


def assert_starts_and_resumes(folder, target, device):
    artifact, checkpoint = folder / f"{target}.ferrule", folder / "checkpoint.safetensors"
    saved = load_file(checkpoint)
    assert saved["steps"] == 2
    assert_takes_a_step(artifact, device, saved | {"gain": 1, "steps": 0})
    assert_takes_a_step(artifact, device, saved, "--weights", checkpoint)


def test_the_present_version_is_kept():
    [version] = struct.unpack_from("<I", compile_artifact(models.negation(4)).read_bytes(), 8)
    assert f"v{version}" in VERSIONS, f"run test/kept/make test/kept/v{version}"


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("version", VERSIONS)
def test_kept_files_run(version, target, device):
    assert_starts_and_resumes(KEPT / version, target, device)


def test_new_files_would_run():
    subprocess.run([KEPT / "make", "new"], env=os.environ | {"FERRULE_HOME": str(HOME)}, check=True)
    assert_starts_and_resumes(Path("new"), "sm_80", "sim")


@pytest.mark.filterwarnings("ignore:.*too old to say whether it is of Adam")
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [("sgd", torch.optim.SGD, {"momentum": 0.9}), ("adamw", torch.optim.AdamW, {"betas": (0.8, 0.9)})],
)
def test_checkpoints_of_version_1_resume(name, kind, options):
    """`save_checkpoint` wrote each after two steps on this batch."""
    model = torch.nn.Linear(2, 1)
    model.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.zeros(1)})
    batch = (torch.tensor([[1.0, 2.0], [3.0, -1.0]]), torch.tensor([[0.5], [1.0]]))
    optimizer = kind(model.parameters(), 0.1, **options)
    step = compile_step(model, F.mse_loss, optimizer, batch)
    step.load_checkpoint(KEPT / "v1" / f"{name}.safetensors")
    step(*batch)
    for _ in range(3):
        eager_step(model, F.mse_loss, optimizer, batch)
    assert_same_state(step, model)


def test_an_adam_checkpoint_of_version_1_does_not_load_silently():
    model, batch = torch.nn.Linear(2, 1), (torch.ones(2, 2), torch.ones(2, 1))
    step = compile_step(model, F.mse_loss, torch.optim.Adam(model.parameters()), batch)
    with pytest.warns(UserWarning, match="Adam or of AdamW"):
        step.load_checkpoint(KEPT / "v1" / "adamw.safetensors")
