"""Times Ferrule and PyTorch's CUDA graph side by side, and prints a Markdown table.

The tools are taken from $FERRULE_HOME, or else from build/. A workload whose output is wrong gets no row:
the command then exits 1 and writes nothing.
"""

import argparse
import re
import sys
from pathlib import Path

import torch

from table import Row, render, splice
from time_ferrule import FERRULE, NoResultError, time_ferrule
from time_torch import time_torch
from workloads import REPOSITORY, WORKLOADS, Workload


def parse_arguments() -> tuple[list[Workload], Path | None]:
    """The workloads and the document to write, checked before anything is timed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="REGEX", default="", help="time the workloads whose names match")
    parser.add_argument(
        "--write",
        metavar="PATH",
        nargs="?",
        type=Path,
        const=REPOSITORY / "docs" / "performance.md",
        help="replace the table in a document (default: docs/performance.md)",
    )
    arguments = parser.parse_args()
    try:
        workloads = [workload for workload in WORKLOADS if re.search(arguments.only, workload.name)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not workloads:
        parser.error(f"--only matches none of {', '.join(workload.name for workload in WORKLOADS)}")
    if arguments.write:
        try:
            splice(arguments.write.read_text(encoding="utf-8"), "")
        except (OSError, ValueError) as error:
            parser.error(f"cannot write the table into {arguments.write}: {error}")
    if not torch.cuda.is_available():
        parser.error("this needs a GPU and a CUDA build of PyTorch")
    if not FERRULE.exists():
        parser.error(f"there is no {FERRULE}; build it, or set FERRULE_HOME")
    return workloads, arguments.write


def main() -> int:
    workloads, document = parse_arguments()
    rows = []
    for workload in workloads:
        try:
            rows.append(Row(workload, time_ferrule(workload), time_torch(workload)))
        except NoResultError as error:
            print(f"error: {workload.name}: {error}", file=sys.stderr)
    table = render(rows, torch.cuda.get_device_name(), torch.__version__)
    print(table)
    if len(rows) < len(workloads):
        return 1
    if document:
        document.write_text(splice(document.read_text(encoding="utf-8"), table), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
