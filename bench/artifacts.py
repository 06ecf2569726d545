"""Translates workloads and compiles them, side by side."""

import json
import math
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

import ferrule
from compile_cost import measure_cost
from ferrule.installation import run_tool
from ferrule.tensor_files import write_weights_of
from workload import NoResultError, Workload

# Tracing holds the interpreter's lock, so it needs processes. One takes about as long to start as this many
# single layers take to trace.
LAYERS_PER_PROCESS = 8
MODULE_FILE = "module.pt"


@dataclass(frozen=True)
class Artifact:
    path: Path
    launches: int  # in one replay
    compile_seconds: float | None = None
    compile_bytes: int | None = None

    def load_module(self) -> nn.Module:
        """The module that was compiled, on the GPU. Building it again would take longer."""
        module: nn.Module = torch.load(self.path.with_name(MODULE_FILE), weights_only=False, mmap=True)
        return module.cuda()


def compile_all(
    workloads: Sequence[Workload], directory: Path, tuning: Sequence[str] = (), tune_networks: bool = False
) -> dict[str, Future[Artifact]]:
    """Waits for every workload. The `result` of one that failed raises NoResultError.

    Only one compiler runs at a time if there are flags for `tuning`, as it then times kernels on the GPU, and
    for whole networks, as it is then timed itself.
    """
    cores, artifacts = len(os.sched_getaffinity(0)), {}
    layers, networks = ([w for w in workloads if w.is_network == kind] for kind in (False, True))
    processes = min(cores, math.ceil(len(layers) / LAYERS_PER_PROCESS) + len(networks))
    context, threads = multiprocessing.get_context("spawn"), cores // processes
    with ProcessPoolExecutor(processes, context, torch.set_num_threads, (threads,)) as tracers:
        folders = {w.name: Path(tempfile.mkdtemp(dir=directory)) for w in workloads}
        sources = {w.name: tracers.submit(write_model, w, folders[w.name]) for w in workloads}
        for batch, flags, at_once in (
            (layers, tuning, 1 if tuning else cores),
            (networks, tuning if tune_networks else (), 1),
        ):
            with ThreadPoolExecutor(at_once) as compilers:
                for w in batch:
                    artifacts[w.name] = compilers.submit(_compile, w, sources[w.name], folders[w.name], flags)
    return artifacts


def write_model(workload: Workload, directory: Path) -> list[str]:
    """Writes the module, its translation and its weights, and returns the arguments for the compiler."""
    module = workload.make_module()
    torch.save(module, directory / MODULE_FILE)
    if workload.program:
        return [str(workload.program)]
    try:
        network = workload.translate(module)
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
    model, weights = directory / "model.mlir", directory / "weights.safetensors"
    model.write_text(network.text)
    return [str(model), "--weights", str(write_weights_of(network, weights))]


def _compile(
    workload: Workload, source: Future[list[str]], directory: Path, tuning: Sequence[str]
) -> Artifact:
    if tuning:
        print(f"{workload.name}: tuning", file=sys.stderr)
    path, seconds, peak = directory / "model.ferrule", None, None
    command = ["compile", *source.result(), *tuning, "--strip", "-o", path]
    command += ["--precision", "tf32"]  # The peers are allowed TF32 in every product.
    if workload.target:
        command += ["--target", workload.target]
    try:
        if workload.is_network and not tuning:
            empty_cache = {"FERRULE_CACHE_DIR": str(directory / "cache")}
            seconds, peak = measure_cost(lambda: run_tool(*command, variables=empty_cache))
        else:
            run_tool(*command)
        launches = json.loads(run_tool("inspect", path, "--json"))["launches"]
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
    return Artifact(path, sum(launch["passes"] for launch in launches), seconds, peak)
