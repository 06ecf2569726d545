"""Times random ordinary layers beside PyTorch's CUDA graph, and lists the worst.

The tools are taken from $FERRULE_HOME, or else from build/. A layer that fails or is wrong gets no figure,
and the command then exits with 1.
"""

import argparse
import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path

import torch

import ferrule
from artifacts import Artifact, compile_all
from machine import why_not_ready
from random_layers import draw_layer
from sweep_report import Report, Row
from time_ferrule import time_ferrule
from time_torch import time_torch
from worker import Worker
from workload import NoResultError, Workload

SAMPLES = 3  # A sweep looks for large differences, among many layers.


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", metavar="N", type=int, default=0, help="what the layers are drawn from")
    add("--count", metavar="N", type=int, default=300, help="how many to draw")
    add("--only", metavar="REGEX", default="", help="keep those whose lines match, such as '^17:' or Conv3d")
    add("--worst", metavar="N", type=int, default=20, help="how many to list")
    add("--json", metavar="FILE", type=Path, help="save the results, after each layer")
    add("--timeout", metavar="SECONDS", type=float, default=30, help="when a timing counts as hung")
    add("--restarts", metavar="N", type=int, default=10, help="how many crashes or hangs to go on after")
    add("--list", action="store_true", help="print the layers, and time nothing")
    add("--mlir", metavar="FOLDER", type=Path, help="write each layer as NUMBER.mlir, and time nothing")
    return parser


def select_layers(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> dict[int, Workload]:
    drawn = {number: draw_layer(arguments.seed, number) for number in range(arguments.count)}
    try:
        layers = {number: layer for number, layer in drawn.items() if re.search(arguments.only, layer.name)}
    except re.error as error:
        parser.error(f"--only: {error}")
    if not layers:
        parser.error("no layer is left; see --count, --only and --list")
    return layers


def write_mlir(layer: Workload, path: Path) -> bool:
    """Whether the layer can be translated."""
    try:
        path.write_text(layer.translate(layer.make_module()).text)
    except ferrule.Error as error:
        print(f"error: {layer.name}: {error}", file=sys.stderr)
        return False
    print(layer.name)
    return True


def time_both(artifact: Artifact) -> Row:
    ours, theirs = time_ferrule(artifact, SAMPLES), time_torch(artifact, SAMPLES)
    name = artifact.workload.name
    return Row(name, ours.steady_us, theirs.steady_us, ours.error, artifact.kernels)


def measure(layers: list[Workload], arguments: argparse.Namespace) -> Report:
    began, report = time.monotonic(), Report(torch.cuda.get_device_name(), arguments.seed)
    with (
        contextlib.closing(Worker(arguments.timeout, arguments.restarts)) as worker,
        tempfile.TemporaryDirectory() as directory,
    ):
        artifacts = compile_all(layers, Path(directory))
        for layer in layers:
            try:
                report.rows.append(worker.call(time_both, artifacts[layer.name].result()))
                outcome = f"{report.rows[-1].speed:5.2f}×"
            except NoResultError as error:
                report.failures[layer.name], outcome = error.summary, "failed"
            print(f"[{time.monotonic() - began:5.1f} s] {outcome} {layer.name}", file=sys.stderr)
            if arguments.json:
                report.save(arguments.json)
    return report


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    layers = select_layers(parser, arguments)
    if arguments.mlir:
        try:
            arguments.mlir.mkdir(parents=True, exist_ok=True)
            written = [write_mlir(layer, arguments.mlir / f"{n}.mlir") for n, layer in layers.items()]
        except OSError as error:
            parser.error(f"--mlir: {error}")
        return 0 if all(written) else 1
    if arguments.list:
        print("\n".join(layer.name for layer in layers.values()))
        return 0
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    if reason := why_not_ready():
        parser.error(reason)
    report = measure(list(layers.values()), arguments)
    print(report.summary(arguments.worst))
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
