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
from locations import FERRULE, LIBRARY, REPOSITORY
from results import Results
from tables import SECTIONS
from time_ferrule import time_ferrule
from time_inductor import compile_side_by_side
from time_torch import count_kernels, time_torch
from worker import Worker
from workload import NoResultError
from workloads import TRANSFORMERS, WORKLOADS


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", metavar="REGEX", default="", help="time the workloads whose names match")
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


def select_workloads(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    """The names to time, if they can be timed here."""
    try:
        names = [name for name in WORKLOADS if re.search(arguments.only, name)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not names:
        parser.error(f"--only matches none of {', '.join(WORKLOADS)}")
    if (arguments.tune_seconds is not None or arguments.tune_networks) and not arguments.tune:
        parser.error("--tune-seconds and --tune-networks need --tune")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    if not torch.cuda.is_available():
        parser.error("this needs a GPU and a CUDA build of PyTorch")
    for path in (FERRULE, LIBRARY):
        if not path.exists():
            parser.error(f"there is no {path}; build it, or set FERRULE_HOME")
    return names


def measure(names: list[str], arguments: argparse.Namespace) -> Results:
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
            report(f"{name}: failed: {str(error).splitlines()[-1]}")
        if arguments.json:
            results.save(arguments.json)

    tuning = ["--tune"] if arguments.tune else []
    if arguments.tune_seconds is not None:
        tuning += ["--tune-seconds", str(arguments.tune_seconds)]
    with (
        contextlib.closing(Worker(arguments.timeout, arguments.restarts)) as worker,
        tempfile.TemporaryDirectory() as directory,
    ):
        artifacts = compile_all(
            [WORKLOADS[name] for name in names], Path(directory), tuning, arguments.tune_networks
        )
        report("compiled")
        for name in names:
            with step(name):
                ours = results.ferrule[name] = worker.call(time_ferrule, name, artifacts[name].result())
                report(f"{name}: {ours.steady_us:.2f} µs")
                if not arguments.no_peer:
                    results.torch[name] = worker.call(time_torch, name, artifacts[name].result())
        for name in [name for name in results.torch if WORKLOADS[name].latency_bound]:
            with step(name):
                kernels = worker.call(count_kernels, name, artifacts[name].result())
                results.torch[name] = replace(results.torch[name], kernels=kernels)
    with compile_side_by_side([each.name for each in TRANSFORMERS if each.name in results.torch]) as timers:
        for name, timer in timers.items():
            with step(name):
                results.inductor_us[name] = timer()
                report(f"{name}: Inductor takes {results.inductor_us[name]:.2f} µs")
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
        if arguments.only or arguments.no_peer or arguments.tune or arguments.json:
            parser.error("--load times nothing, so it goes only with --write")
        try:
            results = Results.load(arguments.load)
        except (OSError, ValueError) as error:
            parser.error(f"cannot load {arguments.load}: {error}")
    else:
        results = measure(select_workloads(parser, arguments), arguments)

    for section in SECTIONS:
        if section.count_measured(results):
            print(f"### {section.name}\n\n{section.render(results)}\n", flush=True)
    for name, message in results.failures.items():
        print(f"error: {name}: {message}", file=sys.stderr)
    if arguments.write:
        written = document.write(arguments.write, results)
        print(f"Sections written to {arguments.write}: {', '.join(written) or 'none'}", file=sys.stderr)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
