"""Translates workloads and compiles them, side by side."""

import json
import math
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ferrule
from ferrule.installation import run_tool
from ferrule.tensor_files import write_weights_of
from workload import NoResultError, Workload

# Tracing holds the interpreter's lock, so it needs processes. One takes about as long to start as this many
# workloads take to trace.
WORKLOADS_PER_PROCESS = 8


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
    cores, artifacts = len(os.sched_getaffinity(0)), {}
    processes = min(cores, math.ceil(len(workloads) / WORKLOADS_PER_PROCESS))
    with (
        ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as tracers,
        ThreadPoolExecutor(1 if tuning else cores) as compilers,
    ):
        for index, workload in enumerate(workloads):
            folder = directory / str(index)
            folder.mkdir()
            source = tracers.submit(write_model, workload, folder)
            artifacts[workload.name] = compilers.submit(_compile, workload.name, source, folder, tuning)
    return artifacts


def write_model(workload: Workload, directory: Path) -> list[str]:
    """Writes the model and its weights, and returns the arguments that name them."""
    try:
        network = workload.translate()
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
    model, weights = directory / "model.mlir", directory / "weights.safetensors"
    model.write_text(network.text)
    return [str(model), "--weights", str(write_weights_of(network, weights))]


def _compile(name: str, source: Future[list[str]], directory: Path, tuning: Sequence[str]) -> Artifact:
    if tuning:
        print(f"{name}: tuning", file=sys.stderr)
    path = directory / "model.ferrule"
    try:
        run_tool("compile", *source.result(), *tuning, "--strip", "-o", path)
        return Artifact(path, len(json.loads(run_tool("inspect", path, "--json"))["launches"]))
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
