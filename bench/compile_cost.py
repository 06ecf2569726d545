"""The time and the host memory that one run of the compiler takes."""

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

SAMPLE_SECONDS = 0.02


class _Process(NamedTuple):
    name: str
    pid: int
    parent: int
    resident_bytes: int


def measure_cost(run_compiler: Callable[[], object]) -> tuple[float, int]:
    """The seconds, and the peak of resident bytes. This process must be running no other compiler.

    Memory is sampled, since `getrusage` does not add up assemblers that run side by side.
    """

    def timed() -> float:
        began = time.monotonic()
        run_compiler()
        return time.monotonic() - began

    with ThreadPoolExecutor(1) as thread:
        seconds, peak = thread.submit(timed), 0
        while not wait([seconds], SAMPLE_SECONDS).done:
            peak = max(peak, _resident_bytes())
    return seconds.result(), peak


def _resident_bytes() -> int:
    processes = list(_processes())
    compilers = [each for each in processes if each.name == "ferrule" and each.parent == os.getpid()]
    parents = {each.pid for each in compilers}
    assemblers = [each for each in processes if each.name == "ptxas" and each.parent in parents]
    return sum(each.resident_bytes for each in compilers + assemblers)


def _processes() -> Iterator[_Process]:
    for path in Path("/proc").iterdir():
        if path.name.isdecimal():
            with contextlib.suppress(OSError, IndexError):  # It has ended meanwhile.
                name, _, rest = (path / "stat").read_text(errors="replace").partition("(")[2].rpartition(")")
                fields = rest.split()
                yield _Process(name, int(path.name), int(fields[1]), int(fields[21]) * mmap.PAGESIZE)
