"""Times Ferrule, PyTorch's CUDA graph and Inductor side by side, and prints Markdown tables.

The tools are taken from $FERRULE_HOME, or else from build/. A workload that fails or is wrong gets no figure,
and the command then exits with 1.
"""

import argparse
import contextlib
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

import document
from artifacts import compile_all
from locations import REPOSITORY
from machine import why_not_ready
from results import Results
from sections import render_all
from time_ferrule import time_ferrule
from time_inductor import Inductor, check_inductor
from time_torch import count_kernels, time_torch
from worker import Worker
from workload import NoResultError, Workload
from workloads import WORKLOADS

NETWORK_PATIENCE = 4  # A network's timing may take this many times --timeout.


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", metavar="REGEX", default="", help="time the workloads whose names match")
    add("--all", action="store_true", help="time the heaviest workloads too, as --only does if they match")
    add("--no-inductor", action="store_true", help="do not time Inductor, whose compiles take minutes")
    add("--no-peer", action="store_true", help="do not time PyTorch and Inductor")
    add("--tune", action="store_true", help="tune each single layer first")
    add("--tune-networks", action="store_true", help="with --tune: tune whole networks too")
    add("--tune-seconds", metavar="N", type=int, help="the budget of --tune for each workload")
    add("--timeout", metavar="SECONDS", type=float, default=40, help="when a timing counts as hung")
    add("--restarts", metavar="N", type=int, default=5, help="how many crashes or hangs to go on after")
    add("--json", metavar="FILE", type=Path, help="save the results, after each workload")
    add("--load", metavar="FILE", type=Path, help="take the results from such a file, and time nothing")
    add(
        "--write",
        metavar="PATH",
        nargs="?",
        type=Path,
        const=REPOSITORY / "docs" / "performance.md",
        help="replace the sections that are measured in full in a document (default: docs/performance.md)",
    )
    return parser


def select_workloads(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Workload]:
    try:
        matches = [each for name, each in WORKLOADS.items() if re.search(arguments.only, name)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not matches:
        parser.error(f"--only matches none of {', '.join(WORKLOADS)}")
    if (arguments.tune_seconds is not None or arguments.tune_networks) and not arguments.tune:
        parser.error("--tune-seconds and --tune-networks need --tune")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    return [each for each in matches if arguments.only or arguments.all or not each.is_heavy]


def measure(workloads: list[Workload], arguments: argparse.Namespace) -> Results:
    began = time.monotonic()
    results = Results(torch.cuda.get_device_name(), str(torch.__version__), arguments.tune)

    def report(message: str) -> None:
        print(f"[{time.monotonic() - began:5.1f} s] {message}", file=sys.stderr)

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        try:
            yield
        except NoResultError as error:
            results.failures[name] = str(error)
            report(f"{name}: failed: {error.summary}")
        if arguments.json:
            results.save(arguments.json)

    tuning = ["--tune"] if arguments.tune else []
    if arguments.tune_seconds is not None:
        tuning += ["--tune-seconds", str(arguments.tune_seconds)]
    has_inductor = not (arguments.no_peer or arguments.no_inductor)
    networks = [each for each in workloads if each.is_network and each.has_peers and has_inductor]
    with (
        contextlib.closing(Worker(arguments.timeout, arguments.restarts)) as worker,
        tempfile.TemporaryDirectory() as directory,
    ):
        with contextlib.closing(Inductor(networks, Path(directory))) as inductor:
            artifacts = compile_all(
                workloads, Path(directory), tuning, arguments.tune_networks, inductor.wait
            )
            report("compiled")
            unchecked = {}
            for workload in networks:
                with step(f"{workload.name} under Inductor"):
                    unchecked[workload.name] = timing = inductor.time(workload)
                    report(f"{workload.name}: Inductor takes {timing.steady_us:.2f} µs")
        for workload in workloads:
            name, patience = workload.name, NETWORK_PATIENCE if workload.is_network else 1
            with step(name):
                artifact = artifacts[name].result()
                ours = results.ferrule[name] = worker.call(time_ferrule, artifact, patience=patience)
                report(f"{name}: {ours.steady_us:.2f} µs")
                if workload.has_peers and not (arguments.no_peer or workload.copies_from_host):
                    results.torch[name] = worker.call(time_torch, artifact, patience=patience)
            if name in unchecked and name in results.ferrule:
                with step(f"{name} under Inductor"):
                    worker.call(check_inductor, artifact, unchecked[name], patience=patience)
                    results.inductor_us[name] = unchecked[name].steady_us
        for name in [name for name in results.torch if WORKLOADS[name].latency_bound]:
            with step(name):
                kernels = worker.call(count_kernels, artifacts[name].result())
                results.torch[name] = replace(results.torch[name], kernels=kernels)
    return results


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    try:
        if arguments.write:
            document.check_markers(arguments.write)
    except (OSError, ValueError) as error:
        parser.error(f"cannot write into {arguments.write}: {error}")
    if arguments.load:
        timing_flags = ["only", "all", "no_inductor", "no_peer", "tune", "json"]
        if any(getattr(arguments, flag) for flag in timing_flags):
            parser.error("--load times nothing, so it goes only with --write")
        try:
            results = Results.load(arguments.load)
        except (OSError, ValueError) as error:
            parser.error(f"cannot load {arguments.load}: {error}")
    else:
        workloads = select_workloads(parser, arguments)
        if reason := why_not_ready():
            parser.error(reason)
        results = measure(workloads, arguments)

    print(render_all(results), flush=True)
    for name, message in results.failures.items():
        print(f"error: {name}: {message}", file=sys.stderr)
    if arguments.write:
        written = document.write(arguments.write, results)
        print(f"Sections written to {arguments.write}: {', '.join(written) or 'none'}", file=sys.stderr)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
