"""Artifacts and checkpoints that earlier builds wrote still load and run. test/kept/make writes them."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from safetensors.numpy import load_file, save_file

import ferrule
from harness import models
from harness.accuracy import relative_error
from harness.driver import compile_artifact, outputs_of
from harness.dtypes import F16, F32
from harness.modules import with_buffers
from harness.training import assert_same_state, compile_step, eager_step
from locations import HOME, REPOSITORY

KEPT = REPOSITORY / "test" / "kept"
VERSIONS = sorted(folder.name for folder in KEPT.glob("v*"))
CODES = (torch.arange(96 * 128) * 37 % 251 - 125).to(torch.int8).view(96, 128)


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


@pytest.mark.parametrize("shape", [(2, 72, 64), (3, 136, 24)])
@pytest.mark.parametrize("version", VERSIONS)
def test_kept_files_with_named_dimensions_run(version, shape, device):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float16)
    gram, peaks = ferrule.load(KEPT / version / "dynamic.ferrule", device=device)(x)
    exact = x.astype(np.float64)
    assert relative_error(gram, exact @ exact.swapaxes(1, 2)) <= F16.network_bound
    np.testing.assert_array_equal(peaks, x.max((1, 2)).repeat(2))


def test_version_1_still_refuses_sizes_that_it_has_no_kernels_for():
    model = ferrule.load(KEPT / "v1" / "dynamic.ferrule", device="sim")
    with pytest.raises(ferrule.InputError, match="multiple of 8"):
        model(np.zeros((2, 72, 10), np.float16))


def quantized_layer():
    """`v2/quantized.ferrule` is this, compiled for `CODES` with strict precision."""

    def forward(self, x):
        weight = ops.dequantize_per_channel(self.codes, self.scale, self.zero, 0, -128, 127, torch.int8)
        y = F.linear(ops.dequantize_per_tensor(x, 0.5, 3, -128, 127, torch.int8), weight)
        (y,) = torch.while_loop(lambda y: y.abs().max() > 100, lambda y: (y / 2,), (y,))
        return y[y > 0]

    ops = torch.ops.quantized_decomposed
    zero = torch.arange(96, dtype=torch.int32) % 7
    return with_buffers(forward, codes=CODES.flip(1), scale=torch.full((96,), 0.25), zero=zero)


def test_kept_bytes_loops_counts_and_fixed_weights(device):
    model, kept = quantized_layer(), ferrule.load(KEPT / "v2" / "quantized.ferrule", device=device)
    assert torch.equal(kept(CODES), model(CODES))
    kept.set_weights(model.state_dict())
    with pytest.raises(ferrule.InputError, match="'zero' was compiled in"):
        kept.set_weights({"zero": model.zero + 1})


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


class Tables(torch.nn.Module):
    """Its constants repeat, are integers, make a mask, and differ in each instance."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(17))
        self.noise = torch.rand(17)

    def forward(self, x):
        x = x * torch.linspace(0, 1, 17) + torch.linspace(0, 1, 17)
        x = x[:, torch.arange(17) * 3 % 17] * self.weight + self.noise
        y = x.view(1, 1, 17, 2)
        return F.scaled_dot_product_attention(y, y, y, is_causal=True).view(2, 17) * torch.linspace(1, 3, 17)


TABLES = KEPT / "v1" / "tables.safetensors"
TABLES_BATCH = (torch.linspace(-1, 1, 34).view(2, 17), torch.zeros(2, 17))


def make_saved_tables():
    model, saved = Tables(), load_file(TABLES)
    model.load_state_dict({"weight": torch.tensor(saved["weight"])})
    model.noise = torch.tensor(saved["$constant.6"])
    return model


def test_a_checkpoint_of_version_1_restores_constants_that_it_numbers_otherwise():
    fresh, model = Tables(), make_saved_tables()
    step = compile_step(fresh, F.mse_loss, torch.optim.SGD(fresh.parameters(), 0.1), TABLES_BATCH)
    step.load_checkpoint(TABLES)
    step(*TABLES_BATCH)
    eager_step(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), TABLES_BATCH)
    assert_same_state(step, model)


def test_weights_of_version_1_restore_constants_that_they_number_otherwise():
    x = TABLES_BATCH[0]
    compiled = ferrule.compile(Tables().eval(), (x,), weights=TABLES, device="sim")
    torch.testing.assert_close(compiled(x), make_saved_tables()(x))


def test_saved_constants_that_cannot_be_told_apart_are_refused():
    save_file(load_file(TABLES) | {"$constant.10": np.arange(17, dtype=np.float32)}, "more.safetensors")
    with pytest.raises(ferrule.InputError, match="cannot tell which of the saved constants"):
        ferrule.compile(Tables().eval(), TABLES_BATCH[:1], weights="more.safetensors", device="sim")
