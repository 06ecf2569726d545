"""Times `torch.compile` in its default mode, with frozen weights, as a CUDA graph.

A compile takes up to minutes, so each workload has a process of its own. They compile side by side, and are
then timed one after another.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import torch
import torch._inductor.config

from time_torch import capture, eager
from timing import Run, steady_us
from worker import Worker
from workloads import WORKLOADS

COMPILE_SECONDS = 300


@contextlib.contextmanager
def compile_side_by_side(names: Sequence[str]) -> Iterator[dict[str, Callable[[], float]]]:
    """For each workload, a function that times it, or raises NoResultError."""
    threads = max(len(os.sched_getaffinity(0)) // max(len(names), 1), 1)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(names) or 1) as pool:
        workers = {
            name: stack.enter_context(contextlib.closing(Worker(COMPILE_SECONDS, 0))) for name in names
        }
        compiles = {name: pool.submit(workers[name].call, _prepare, name, threads) for name in names}
        wait(compiles.values())

        def time(name: str) -> float:
            compiles[name].result()
            return workers[name].call(_time, name)

        yield {name: functools.partial(time, name) for name in names}


def _prepare(name: str, threads: int) -> None:
    torch._inductor.config.freezing = True
    torch._inductor.config.compile_threads = threads
    _compile(name)


def _time(name: str) -> float:
    graph, _ = _compile(name)
    return steady_us(graph.replay)


@functools.cache
def _compile(name: str) -> tuple[torch.cuda.CUDAGraph, Run]:
    """The graph, and what holds the tensors that it uses."""
    workload = WORKLOADS[name]
    module = workload.make_module().cuda()
    run = eager(workload, module, workload.make_inputs("cuda"))
    module.compile()
    with torch.no_grad():
        return capture(run, warm_ups=3), run
