"""Times schedules of each problem on the GPU, as what one more launch adds to a replayed graph."""

import contextlib
import functools
import itertools
import math
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from ferrule.compiler.driver import run_tool
from ferrule.execution.runtime import Instance, Model, Role
from price_fit import Estimate, Timings, ask_compiler
from price_problems import PROBLEMS, SWEPT, Problem, pointwise
from timing import steady_us
from workload import Shape

LINKS = 8
# The places in a family's ranking that are timed: its favourites, and then ever less likely schedules.
PLACES = (0, 1, 3, 7, 15, 31, 63, 127, 255)
# An attention has few schedules, and all of its prices are fitted.
ATTENTION_PLACES = (*range(12), *range(12, 40, 2), *range(40, 120, 8))
# The sweep's problems are for the order of the tensor-core schedules alone.
SWEPT_PLACES = (0, 1, 2, 3, 5, 7, 10, 14, 19, 25, 32, 42, 56, 75, 100, 135, 180, 255)
# Schedules add in different orders, and each link rounds.
TOLERANCE = 1e-2


def pick_schedules(names: Sequence[str]) -> list[Estimate]:
    """All problems' favourites come first, so that a run that is cut short still covers them all."""
    estimates, _ = ask_compiler(dict.fromkeys(names))
    picks = []
    for (problem, family), own in itertools.groupby(estimates, lambda each: (each.problem, each.family)):
        ranking = sorted(own, key=lambda each: each.ns)
        # A direct kernel is a last resort, and so gets fewer timings.
        places = {"generic": PLACES[::3], "attention": ATTENTION_PLACES}.get(family, PLACES)
        if problem in SWEPT:
            places = SWEPT_PLACES if family == "tensor" else ()
        picks += [(place, ranking[place]) for place in places if place < len(ranking)]
    return [each for _, each in sorted(picks, key=lambda pick: pick[0])]


def _dtype(problem: Problem) -> torch.dtype:
    return torch.float16 if problem.element == "f16" else torch.float32


@functools.cache
def write_weights(shapes: tuple[Shape, Shape], dtype: torch.dtype, folder: str) -> Path:
    """Drawing them for each compile would take longer than the compile."""
    path = Path(tempfile.mkdtemp(dir=folder), "weights.safetensors")
    drawn = [(torch.randn(shape) / math.prod(shape[1:]) ** 0.5).to(dtype) for shape in shapes]
    save_file(dict(zip("wv", drawn, strict=True)), path)
    return path


def compile_chain(problem: Problem, schedule: str, weights: Path, links: int = LINKS) -> Path:
    path = Path(tempfile.mkdtemp(dir=weights.parent), "model.mlir")
    path.write_text(problem.write([f"schedule({schedule})"] * links))
    artifact = path.with_suffix(".ferrule")
    run_tool("compile", path, "--weights", weights, "--strip", "--precision", "tf32", "-o", artifact)
    return artifact


def time_chain(problem: Problem, artifact: Path) -> tuple[float, Tensor]:
    """The nanoseconds of a replay, and its output."""
    dtype = _dtype(problem)
    generator = torch.Generator("cuda").manual_seed(0)
    with contextlib.closing(Model(artifact)) as model, contextlib.closing(Instance(model)) as instance:
        inputs = {
            name: torch.randn(shape, generator=generator, device="cuda", dtype=dtype)
            for name, (_, shape, _) in model.tensors(Role.INPUT).items()
        }
        for name, tensor in inputs.items():
            instance.bind(Role.INPUT, name, tensor)
        output = torch.full(problem.result, math.nan, device="cuda", dtype=dtype)
        instance.bind(Role.OUTPUT, next(iter(instance.outputs)), output)
        stream = torch.cuda.current_stream().cuda_stream
        ns = 1000 * steady_us(lambda: instance.launch(stream), samples=3)
    artifact.unlink()
    return ns, output.float()


def time_graph(folder: str) -> float:
    """What a graph takes beyond its launches."""
    problem, schedule = pointwise(1), "#tile.pointwise<threads = 32, vector = 1>"
    weights = write_weights(((), ()), torch.float32, folder)
    one, many = (time_chain(problem, compile_chain(problem, schedule, weights, n))[0] for n in (1, LINKS))
    return one - (many - one) / (LINKS - 1)


def collect(names: Sequence[str], seconds: float) -> Timings:
    """A schedule counts only if its result agrees with that of the problem's first."""
    deadline, waiting = time.monotonic() + seconds, deque(pick_schedules(names))
    timings: Timings = {}
    expected: dict[str, Tensor] = {}
    compilers = max(len(os.sched_getaffinity(0)) - 1, 1)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(compilers) as pool:
        graph = time_graph(folder)
        compiling: deque[tuple[Estimate, Future[Path]]] = deque()
        while (waiting or compiling) and time.monotonic() < deadline:
            # Artifacts hold weights, so only a few wait on the disk at a time.
            while waiting and len(compiling) < 4 * compilers:
                each = waiting.popleft()
                problem = PROBLEMS[each.problem]
                weights = write_weights((problem.rhs, problem.second), _dtype(problem), folder)
                compiling.append((each, pool.submit(compile_chain, problem, each.schedule, weights)))
            each, artifact = compiling.popleft()
            ns, output = time_chain(PROBLEMS[each.problem], artifact.result())
            first = expected.setdefault(each.problem, output)
            if (output - first).norm() <= TOLERANCE * first.norm():
                timings.setdefault(each.problem, {})[each.schedule] = round((ns - graph) / LINKS)
            else:
                print(f"{each.problem}: {each.schedule} gives a different result", file=sys.stderr)
        pool.shutdown(cancel_futures=True)
    return timings
