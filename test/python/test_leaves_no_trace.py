"""What a write replaces, what a killed process leaves, and what a model outlives."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from harness import driver
from harness.modules import compiled
from harness.training import compile_step
from locations import EXAMPLES, REPOSITORY

X = torch.arange(4.0).reshape(1, 4)
ADD_ONE, STEP = EXAMPLES / "add_one.mlir", REPOSITORY / "test" / "kept" / "step.mlir"


def make_step(kind=torch.optim.Adam, device="reference"):
    model = nn.Linear(4, 4)
    return compile_step(model, F.mse_loss, kind(model.parameters()), (X, X), device)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755], ids=oct)
@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("m.ferrule", ["compile", ADD_ONE, "-o", "m.ferrule"]),
        ("y.npy", ["run", ADD_ONE, "--device", "reference", "--output", "."]),
        ("w.safetensors", ["run", STEP, "--device", "reference", "--checkpoint", "w.safetensors"]),
    ],
)
def test_a_replaced_file_keeps_its_mode(path, command, mode):
    Path(path).touch()
    Path(path).chmod(mode)
    driver.ferrule(*command)
    assert Path(path).stat().st_size > 0
    assert Path(path).stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("writer", ["command", "python"])
def test_a_checkpoint_keeps_the_other_tensors_of_its_file(writer):
    others = {"other": torch.tensor([1, 2, 3], dtype=torch.uint8), "wide": torch.ones(2, dtype=torch.float64)}
    safetensors.torch.save_file(others, "w.safetensors", {"format": "pt"})
    if writer == "command":
        driver.ferrule("run", STEP, "--device", "reference", "--checkpoint", "w.safetensors")
    else:
        make_step().save_checkpoint("w.safetensors")
        make_step().load_checkpoint("w.safetensors")
    with safetensors.safe_open("w.safetensors", "pt") as file:
        assert len(file.keys()) > len(others)
        assert_close({name: file.get_tensor(name) for name in others}, others)
        assert file.metadata()["format"] == "pt"


def test_what_is_left_of_an_older_checkpoint_is_not_resumed():
    make_step(torch.optim.Adam).save_checkpoint("w.safetensors")
    make_step(torch.optim.SGD).save_checkpoint("w.safetensors")
    make_step(torch.optim.SGD).load_checkpoint("w.safetensors")
    with pytest.raises(ferrule.InputError, match="lacks"):
        make_step(torch.optim.Adam).load_checkpoint("w.safetensors")


@pytest.mark.parametrize("zipped", [True, False])
def test_no_write_replaces_tensors_in_another_format(zipped):
    safetensors.torch.save_file({"w": X}, "w.safetensors")
    torch.save(X, "state.pt", _use_new_zipfile_serialization=zipped)
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    driver.assert_refused("compile", ADD_ONE, "-o", "w.safetensors", saying=["would be lost"])
    driver.assert_refused("compile", ADD_ONE, "--emit", "net", "-o", "state.pt", saying=["would be lost"])
    driver.assert_refused("run", STEP, "--checkpoint", "state.pt", saying=["would be lost"])
    step = make_step()
    for write, path in (step.save, "w.safetensors"), (step.save_checkpoint, "state.pt"):
        with pytest.raises(ferrule.InputError, match="would be lost"):
            write(path)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_killed_process_leaves_no_compiler_and_no_file():
    scratch, ptxas, noted = Path("scratch").resolve(), Path("ptxas").resolve(), Path("processes")
    scratch.mkdir()
    ptxas.write_text('#!/bin/sh\n[ "$1" = --version ] && exit\necho $$ $PPID > processes\nexec sleep 300\n')
    ptxas.chmod(0o755)
    program = """
import ferrule, numpy
b = ferrule.net.Builder()
ferrule.compile(b.finish({"y": b.input("x", [9], ferrule.net.DType.f32) * b.weight("w", numpy.ones(9, "f"))}))
"""
    variables = {"TMPDIR": str(scratch), "FERRULE_PTXAS": str(ptxas), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | variables) as python:
        wait_until(lambda: noted.exists() and noted.read_text())
        python.kill()
    processes = noted.read_text().split()
    assert len(processes) == 2
    wait_until(lambda: not any(map(is_running, processes)))
    assert list(scratch.iterdir()) == []


def test_a_model_outlives_a_cleaned_temporary_folder(device, monkeypatch):
    (scratch := Path("scratch").resolve()).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    model = nn.Linear(4, 4)
    ours = compiled(model, X, device=device)
    shutil.rmtree(scratch)
    ours.set_weights({"bias": model.bias.detach().zero_()})
    ours.save("m.ferrule")
    for each in ours, ferrule.load("m.ferrule", device):
        assert_close(each(X), model(X))


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_has_weights_of_its_own():
    ours = compiled(nn.Linear(4, 4), X)
    before = ours(X.numpy())
    if (child := os.fork()) == 0:
        try:
            ours.set_weights({"weight": X.numpy().repeat(4, 0), "bias": X.numpy()[0] * 0})
            os._exit(0 if ours(X.numpy()).tolist() == [[14] * 4] else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_close(ours(X.numpy()), before)


COPIES = pytest.mark.parametrize(
    "twin_of", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy, copy.copy]
)


@COPIES
def test_a_copy_has_weights_of_its_own(twin_of, device):
    model = nn.Linear(4, 4)
    ours = compiled(nn.Linear(4, 4), X, device=device)
    ours.set_weights(model.state_dict())
    ours.run(X)
    twin = twin_of(ours)
    ours.set_weights({"bias": torch.ones(4)})
    assert_close(twin(X), model(X))
    assert_close(twin.run(X), model(X))


@COPIES
def test_a_copied_step_goes_on_from_its_state(twin_of, device):
    step = make_step(device=device)
    step(X, X)
    twin = twin_of(step)
    assert [twin(X, X) for _ in range(2)] == [step(X, X) for _ in range(2)]


class Specialising(nn.Linear):
    def forward(self, x):
        return super().forward(x) * int(x.shape[0])


def test_a_pickled_model_still_compiles_variants():
    model = Specialising(4, 4)
    with pytest.warns(UserWarning, match="compiled for each size"):
        ours = compiled(model, X.repeat(4, 1), dynamic_shapes=({0: Dim("n")},))
    twin = pickle.loads(pickle.dumps(ours))
    assert_close(twin(X), model(X))
