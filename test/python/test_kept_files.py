"""Artifacts and checkpoints that earlier builds wrote still load and run. test/kept/make writes them."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import models
from harness.accuracy import relative_error
from harness.driver import compile_artifact, outputs_of
from harness.dtypes import F32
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
