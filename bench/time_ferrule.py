"""Times `ferrule bench`, and checks the output of the timed replays against PyTorch in float64."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from workloads import REPOSITORY, Workload

FERRULE = Path(os.environ.get("FERRULE_HOME", REPOSITORY / "build")) / "bin" / "ferrule"
ELEMENT_BOUND = 0.005


class NoResultError(Exception):
    """Ferrule failed or was wrong, so there is no time to report."""


@dataclass(frozen=True)
class FerruleResult:
    launches: int
    steady_us: float
    cold_us: float
    error: float


def time_ferrule(workload: Workload) -> FerruleResult:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        command = [str(FERRULE), "bench", *write_files(workload, directory), "--json", "--output", name]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode != 0:
            raise NoResultError(f"ferrule exited with {process.returncode}: {process.stderr.strip()}")
        error = checked_error(workload, torch.from_numpy(np.load(directory / "y.npy")))
    report = json.loads(process.stdout)
    return FerruleResult(report["launches"], report["steady_us"], report["cold_us"], error)


def write_files(workload: Workload, directory: Path) -> list[str]:
    """Writes the model and its tensors, and returns the arguments that name them."""
    module, inputs = workload.instantiate()
    model, weights = directory / "model.mlir", directory / "weights.safetensors"
    model.write_text(workload.mlir)
    arguments = [str(model)]
    for index, (name, tensor) in enumerate(inputs.items()):
        path = directory / f"input{index}.npy"
        np.save(path, tensor.numpy())
        arguments += ["--input", f"{name}={path}"]
    if state := module.state_dict():
        safetensors.torch.save_file(state, weights)
        arguments += ["--weights", str(weights)]
    return arguments


def reference(workload: Workload) -> Tensor:
    module, inputs = workload.instantiate()
    output: Tensor = module.double()(*(tensor.double() for tensor in inputs.values()))
    return output


def checked_error(workload: Workload, output: Tensor) -> float:
    """The output's relative error, if it is within bounds. NaN is not."""
    expected = reference(workload)
    if output.shape != expected.shape:
        raise NoResultError(f"expected shape {list(expected.shape)}, got {list(output.shape)}")
    difference = output.double() - expected
    error, worst = float(difference.norm() / expected.norm()), float(difference.abs().max())
    if not error <= workload.error_bound:
        raise NoResultError(f"the error {error:.1e} exceeds {workload.error_bound:.0e}")
    if not worst <= ELEMENT_BOUND:
        raise NoResultError(f"an element is off by {worst:.1e}, more than {ELEMENT_BOUND}")
    return error
