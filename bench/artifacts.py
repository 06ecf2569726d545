"""Compiles workloads with the `ferrule` command, side by side."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

from locations import FERRULE
from workload import NoResultError, Workload


@dataclass(frozen=True)
class Artifact:
    path: Path
    launches: int


def compile_all(
    workloads: Sequence[Workload], directory: Path, tuning: Sequence[str] = ()
) -> dict[str, Future[Artifact]]:
    """Waits for every workload. The `result` of one that failed raises NoResultError.

    With flags for `tuning`, the compiler times kernels on the GPU, so only one runs at a time.
    """
    artifacts = {}
    with ThreadPoolExecutor(1 if tuning else len(os.sched_getaffinity(0))) as pool:
        for index, workload in enumerate(workloads):
            folder = directory / str(index)
            folder.mkdir()
            source = write_model(workload, folder)  # in this thread, since it seeds PyTorch's generator
            artifacts[workload.name] = pool.submit(_compile, workload.name, source, folder, tuning)
    return artifacts


def write_model(workload: Workload, directory: Path) -> list[str]:
    """Writes the model and its weights, and returns the arguments that name them."""
    model, weights = directory / "model.mlir", directory / "weights.safetensors"
    model.write_text(workload.mlir)
    if not (tensors := workload.weights(workload.make_module())):
        return [str(model)]
    safetensors.torch.save_file(tensors, weights)
    return [str(model), "--weights", str(weights)]


def _compile(name: str, source: list[str], directory: Path, tuning: Sequence[str]) -> Artifact:
    if tuning:
        print(f"{name}: tuning", file=sys.stderr)
    path = directory / "model.ferrule"
    _ferrule("compile", *source, *tuning, "--strip", "-o", str(path))
    return Artifact(path, len(json.loads(_ferrule("inspect", str(path), "--json"))["launches"]))


def _ferrule(*arguments: str) -> str:
    process = subprocess.run(
        [FERRULE, *arguments], capture_output=True, text=True, errors="replace", check=False
    )
    if process.returncode != 0:
        raise NoResultError(f"ferrule exited with {process.returncode}: {process.stderr.strip()}")
    return process.stdout
