"""Translates workloads and compiles them, side by side."""

import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import ferrule
from compile_cost import measure_cost
from ferrule.compiler.driver import dim_flags, run_tool
from ferrule.compiler.installation import environment, find
from ferrule.from_torch import import_module
from ferrule.storage.tensor_files import write_weights_of
from workload import NoResultError, Workload

# Tracing holds the interpreter's lock, so it needs processes. One takes about as long to start as this many
# single layers take to trace.
LAYERS_PER_PROCESS = 8
# After these times, a compile that does not tune counts as hung.
LAYER_SECONDS, NETWORK_SECONDS = 60, 300
MODULE_FILE, WEIGHTS_FILE = "module.pt", "weights.safetensors"


@dataclass(frozen=True)
class Artifact:
    workload: Workload = field(compare=False)
    path: Path
    launches: int  # in one replay
    kernels: tuple[tuple[str, str], ...]  # the name and the family of each launch's
    compile_seconds: float | None = None
    compile_bytes: int | None = None
    import_seconds: float | None = None
    sizes: tuple[int, ...] = ()  # tell apart the workloads that share a file

    def load_module(self) -> nn.Module:
        """The module that was compiled, on the GPU. Only a heavy one is built faster than it is read."""
        if self.workload.is_heavy:
            return self.workload.make_module("cuda")
        module: nn.Module = torch.load(self.path.with_name(MODULE_FILE), weights_only=False, mmap=True)
        return module.cuda()


class _Source(NamedTuple):
    flags: list[str]
    import_seconds: float


def compile_all(
    workloads: Sequence[Workload],
    directory: Path,
    tuning: Sequence[str] = (),
    tune_networks: bool = False,
    wait_for_quiet: Callable[[], object] | None = None,
) -> dict[str, Future[Artifact]]:
    """Waits for every workload. The `result` of one that failed raises NoResultError.

    A compiler that tunes times kernels on the GPU, and some others are timed themselves. Those run last and
    one at a time, once `wait_for_quiet` has returned.
    """
    owners = {each.name: each.compiled_as or each for each in workloads}
    distinct = {owner.name: owner for owner in owners.values()}
    artifacts = _compile_each(list(distinct.values()), directory, tuning, tune_networks, wait_for_quiet)
    return {each.name: _run_as(each, artifacts[owners[each.name].name]) for each in workloads}


def _run_as(workload: Workload, compiled: Future[Artifact]) -> Future[Artifact]:
    if not workload.sizes or compiled.exception():
        return compiled
    shared = Future[Artifact]()
    shared.set_result(replace(compiled.result(), workload=workload, sizes=tuple(workload.sizes.values())))
    return shared


def _compile_each(
    workloads: Sequence[Workload],
    directory: Path,
    tuning: Sequence[str],
    tune_networks: bool,
    wait_for_quiet: Callable[[], object] | None,
) -> dict[str, Future[Artifact]]:
    def flags_of(workload: Workload) -> Sequence[str]:
        return tuning if tune_networks or not workload.is_network else ()

    def start(workload: Workload, compilers: ThreadPoolExecutor) -> None:
        source, folder = sources[workload.name], folders[workload.name]
        artifacts[workload.name] = compilers.submit(_compile, workload, source, folder, flags_of(workload))

    slowest_first = sorted(workloads, key=lambda each: (not each.is_heavy, not each.is_network))
    alone = {each.name: each for each in workloads if each.compile_is_timed or flags_of(each)}
    cores, networks = len(os.sched_getaffinity(0)), sum(each.is_network for each in workloads)
    processes = min(cores, math.ceil((len(workloads) - networks) / LAYERS_PER_PROCESS) + networks)
    context, threads = multiprocessing.get_context("spawn"), cores // processes
    folders = {each.name: Path(tempfile.mkdtemp(dir=directory)) for each in workloads}
    artifacts: dict[str, Future[Artifact]] = {}
    with (
        ProcessPoolExecutor(processes, context, torch.set_num_threads, (threads,)) as tracers,
        ThreadPoolExecutor(cores) as compilers,
    ):
        sources = {
            each.name: tracers.submit(_write_source, each, folders[each.name]) for each in slowest_first
        }
        for workload in slowest_first:
            if workload.name not in alone:
                start(workload, compilers)
    if wait_for_quiet:
        wait_for_quiet()
    with ThreadPoolExecutor(1) as compiler:
        for workload in alone.values():
            start(workload, compiler)
    return artifacts


def write_model(workload: Workload, directory: Path) -> list[str]:
    """Writes the module, its translation and its weights, and returns the arguments for the compiler."""
    return _write_source(workload, directory).flags


def _write_source(workload: Workload, directory: Path) -> _Source:
    module = workload.make_module()
    if not workload.is_heavy:
        torch.save(module, directory / MODULE_FILE)
    if workload.compile_is_timed:  # A process's first trace loads much of PyTorch.
        import_module(nn.Linear(2, 2), [torch.ones(2, 2)])
    began = time.monotonic()
    flags = [str(workload.program)] if workload.program else _write_translation(workload, module, directory)
    return _Source(flags, time.monotonic() - began)


def _write_translation(workload: Workload, module: nn.Module, directory: Path) -> list[str]:
    try:
        network = workload.translate(module)
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
    model, weights = directory / "model.mlir", directory / WEIGHTS_FILE
    model.write_text(network.text)
    return [
        str(model),
        "--weights",
        str(write_weights_of(network, weights)),
        *dim_flags(workload.sizes or {}),
    ]


def _compile(workload: Workload, source: Future[_Source], directory: Path, tuning: Sequence[str]) -> Artifact:
    if tuning:
        print(f"{workload.name}: tuning", file=sys.stderr)
    if error := source.exception():  # Building a module may raise anything, such as for a missing library.
        raise error if isinstance(error, NoResultError) else NoResultError(f"{type(error).__name__}: {error}")
    path, seconds, peak = directory / "model.ferrule", None, None
    flags = [*source.result().flags, *tuning, "--precision", workload.precision, "--strip", "-o", str(path)]
    if workload.target:
        flags += ["--target", workload.target]
    timeout = None if tuning else NETWORK_SECONDS if workload.is_network else LAYER_SECONDS
    try:
        if workload.compile_is_timed and not tuning:
            empty_cache = str(directory / "cache")
            seconds, peak = measure_cost(lambda: _run_compiler(flags, timeout, FERRULE_CACHE_DIR=empty_cache))
        else:
            _run_compiler(flags, timeout)
        contents = json.loads(run_tool("inspect", path, "--json"))
    except ferrule.Error as error:
        raise NoResultError(str(error)) from None
    finally:
        (directory / WEIGHTS_FILE).unlink(missing_ok=True)  # The artifact has them, and disks are small.
    launches = sum(launch["passes"] for launch in contents["launches"])
    families = {kernel["name"]: kernel["family"] for kernel in contents["kernels"]}
    kernels = tuple((launch["kernel"], families[launch["kernel"]]) for launch in contents["launches"])
    return Artifact(
        workload, path, launches, kernels, seconds, peak, seconds and source.result().import_seconds
    )


def _run_compiler(flags: Sequence[str], timeout: float | None, **variables: str) -> None:
    command = [str(find("bin/ferrule")), "compile", *flags, f"--parent={os.getpid()}"]
    try:
        subprocess.run(
            command,
            capture_output=True,
            errors="replace",
            env=environment() | variables,
            timeout=timeout,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise NoResultError(f"the compiler hung for {timeout} s") from None
    except subprocess.CalledProcessError as error:
        raise NoResultError(
            error.stderr.strip() or f"the compiler ended with status {error.returncode}"
        ) from None
