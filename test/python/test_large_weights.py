"""Weights pass through the host one at a time, and lie on the device once."""

import os
import pty
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

import ferrule
from ferrule.execution.runtime import Model, StatusError
from ferrule.from_onnx import import_model
from ferrule.from_torch import import_module
from ferrule.storage.tensor_files import write_weights_of
from ferrule.translation.weights import Weights
from harness.onnx_models import parse

WIDTH, LAYERS = 1024, 8


def peak_while_writing(translate):
    """The most bytes that Python and NumPy hold at once."""
    translate()  # The first one loads much of PyTorch.
    tracemalloc.start()
    try:
        write_weights_of(translate().network, Path("written.safetensors"))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_bf16_weights_of_a_module_or_a_file_are_not_copied():
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS))).bfloat16()
    imported = import_module(model, torch.ones(1, WIDTH).bfloat16())
    safetensors.torch.save_file(model.state_dict(), "given.safetensors")
    for translate in lambda: imported, lambda: Weights("given.safetensors").put_into(imported):
        assert peak_while_writing(translate) < WIDTH * WIDTH
        assert_close(safetensors.torch.load_file("written.safetensors"), dict(model.state_dict()))


def test_external_data_is_not_copied():
    weight = np.random.default_rng(0).random((WIDTH, WIDTH), np.float32)
    model = parse(f"g (float[1, {WIDTH}] x) => (float[1, {WIDTH}] y) {{ y = MatMul(x, w) }}", w=weight)
    onnx.save(model, "model.onnx", save_as_external_data=True)
    assert peak_while_writing(lambda: import_model("model.onnx")) < WIDTH * WIDTH
    assert_close(safetensors.torch.load_file("written.safetensors")["w"].numpy(), weight)


@torch.no_grad()
def test_packed_weights_are_held_once_and_can_be_replaced(device):
    model, x = nn.Sequential(nn.Conv1d(64, 64, 5), nn.Conv1d(64, 64, 5)), torch.randn(1, 64, 12)
    ours = ferrule.compile(model, x, device=device, precision="strict")
    info = ours.info()
    assert info["prepared_bytes"] > 0
    assert info["resident_bytes"] + info["prepared_bytes"] <= 1.1 * info["weight_bytes"]
    model[1].weight.neg_()
    ours.set_weights({"1.weight": model[1].weight})
    assert_close(ours(x), model(x))
    assert_close(
        {name: torch.from_numpy(w) for name, w in ours.get_weights().items()}, dict(model.state_dict())
    )


@pytest.mark.gpu
def test_a_large_artifact_that_is_written_over_is_noticed(own):
    model = nn.Conv1d(4096, 4096, 5, bias=True)
    ferrule.compile(model, torch.ones(1, 4096, 8), device="cuda").save("large.ferrule")
    loaded, bias = own(Model("large.ferrule")), {"bias": np.zeros(4096, np.float32)}
    loaded.set_weights(bias)
    Path("large.ferrule").write_bytes(b"")
    with pytest.raises(StatusError, match=r"large\.ferrule"):
        loaded.set_weights(bias)


def test_progress_shows_on_a_terminal_alone():
    script = "import time, ferrule.progress as p\nwith p.doing('a'), p.doing('tracing'): time.sleep(3.2)"
    reader, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stderr=terminal):
        assert not subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr
    shown = os.read(reader, 1024)
    os.close(reader)
    os.close(terminal)
    assert b"ferrule: tracing, 3 s" in shown
    assert shown.endswith(b"\x1b[K")
