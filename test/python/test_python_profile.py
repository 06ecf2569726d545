"""`CompiledModel.profile`, and the package's `ferrule profile`."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from ferrule.compiler import installation
from ferrule.net import Builder, DType
from harness import gpu
from harness.driver import python_command
from harness.onnx_models import scaling

X = np.ones((2, 256), "f")


def network():
    b = Builder()
    y = b.input("x", X.shape, DType.f32)
    for name in "first", "second":
        with b.located(name):
            y = b.relu(b.linear(y, b.weight(name, np.eye(256, dtype="f"))))
    return b.finish({"y": y})


@pytest.mark.gpu
def test_reports_each_launch_and_writes_a_trace():
    compiled = ferrule.compile(network(), device="cuda")
    profile = compiled.profile(X, warmup=1, steps=4, trace="trace.json")
    assert profile.steps == 4
    assert len(profile.kernels) == len(compiled.info()["launches"])
    assert profile.kernels[0].us >= profile.kernels[-1].us > 0
    assert (
        profile.memory.total_bytes
        > profile.memory.weight_bytes + profile.memory.prepared_bytes
        >= 2 * 256 * 256 * 4
    )
    assert all(name in str(profile) for name in ("first", "second"))
    assert json.loads(Path("trace.json").read_text())
    assert compiled.profile().step_us > 0


@pytest.mark.gpu
def test_the_command_profiles_onnx():
    onnx.save(scaling(), "m.onnx")
    done = python_command("profile", "m.onnx", "--dim", "N=2", "--steps", 2, "--json")
    assert done.returncode == 0, done.stderr
    assert "scale" in ferrule.Profile.from_json(done.stdout).kernels[0].label


def test_it_needs_a_gpu():
    with pytest.raises(ferrule.DeviceError, match="needs a GPU"):
        ferrule.compile(network(), device="sim").profile(X)
    onnx.save(scaling(), "m.onnx")
    done = python_command("profile", "m.onnx", "--dim", "N=2", env=gpu.HIDDEN)
    assert done.returncode == 1
    assert any(word in done.stderr for word in ("GPU", "CUDA"))


def test_wrong_arguments_are_refused():
    compiled = ferrule.compile(network(), device="sim")
    for arguments, saying in ({"steps": 0}, "steps"), ({"warmup": 1.5}, "warmup"), ({"x": X[0]}, "input 'x'"):
        with pytest.raises(ferrule.InputError, match=saying):
            compiled.profile(**arguments)


def test_the_table_shows_the_slowest_launches():
    slow = ferrule.KernelTime(0, "contract_0", "fc", 5, 6.0, 0.75, 4096, 8192, 0.5, 0.02)
    fast = ferrule.KernelTime(1, "relu_1", "act", 5, 2.0, 0.25, 64, 0, 0.01, 0.0)
    profile = ferrule.Profile(
        "H100", 5, 8.0, (slow, fast), ferrule.MemoryUse(10**6, 0, 500_000, 0, 1_500_000)
    )
    assert profile.table(top=1).splitlines() == [
        "8.0 µs a step on H100, over 5 steps",
        "        µs  Share  Calls Bandwidth Arithmetic  Kernel (layers)",
        "      6.00  75.0%      5       50%         2%  contract_0 (fc)",
        "      2.00  25.0%  in 1 more",
        "Memory: weight 1.0 MB, prepared 0.0 MB, workspace 0.5 MB, port 0.0 MB, total 1.5 MB",
    ]


def test_cupti_comes_from_a_wheel_only_if_no_toolkit_has_it(tmp_path, monkeypatch):
    in_wheel, in_toolkit = tmp_path / "nvidia/cu13/lib", tmp_path / "cuda/lib64"
    for name in "CUDA_HOME", "CUDA_PATH", "FERRULE_CUPTI":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(installation, "_SYSTEM_TOOLKIT", tmp_path / "cuda")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    for folder, expected in (in_wheel, str(in_wheel / "libcupti.so.13")), (in_toolkit, None):
        folder.mkdir(parents=True)
        (folder / "libcupti.so.13").touch()
        assert installation.environment().get("FERRULE_CUPTI") == expected
