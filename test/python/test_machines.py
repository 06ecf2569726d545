"""Older toolkits, and machines with several GPUs."""

import re
import sys
from pathlib import Path

import pytest

from ferrule.compiler import installation
from ferrule.compiler.driver import only_gpu
from harness import models
from harness.driver import ferrule, write


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_90a"])
def test_ptx_is_no_newer_than_cuda_12_1(target):
    ptx = ferrule("compile", write(models.network()).model, "--target", target, "--emit", "ptx").stdout
    assert tuple(map(int, re.search(r"\.version (\d+)\.(\d+)", ptx).groups())) <= (8, 1)


def fake_ptxas(toolkit, release):
    path = Path(toolkit, "bin", "ptxas").resolve()
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(("release", "serves"), [("11.8", False), ("12.4", True), ("12.6", True)])
def test_the_cuda_extra_stands_in_for_a_toolkit_that_is_too_old(monkeypatch, release, serves):
    fake_ptxas("toolkit", release)
    extra = fake_ptxas("packages/nvidia/cu13", "13.0")
    monkeypatch.delenv("FERRULE_PTXAS", raising=False)
    monkeypatch.setenv("CUDA_HOME", str(Path("toolkit").resolve()))
    monkeypatch.setattr(sys, "path", ["packages"])
    assert installation.environment().get("FERRULE_PTXAS") == (None if serves else extra)


@pytest.mark.parametrize(("visible", "chosen"), [(None, "1"), ("3,5", "5"), ("GPU-a, GPU-b", "GPU-b")])
def test_a_tool_is_shown_only_the_models_gpu(monkeypatch, visible, chosen):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert only_gpu(1) == {"CUDA_VISIBLE_DEVICES": chosen}
