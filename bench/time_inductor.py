"""Times `torch.compile` in its default mode, with frozen weights, as a CUDA graph.

A compile takes up to minutes, so a process for each core compiles networks and keeps their graphs. These are
timed once nothing else runs, and their outputs are saved, to be checked when the processes have ended.
"""

import os
import queue
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import torch
import torch._dynamo.config
import torch._inductor.config
from torch import Tensor

from artifacts import Artifact
from check import checked_error
from expectation import expectation
from networks import Looping
from time_torch import capture, set_up
from timing import steady_us
from training import TrainingWorkload, check_descent
from worker import Worker
from workload import NoResultError, Workload

COMPILE_SECONDS = 400
HEAVY_THREADS = 4  # The run waits for the longest compile, so a heavy one gets more than its share.
RECOMPILE_LIMIT = 64  # The networks of one process share code, and Dynamo would stop compiling that.


@dataclass(frozen=True)
class Timing:
    steady_us: float
    output: Path  # of the timed replays


@dataclass(frozen=True)
class _Captured:
    graph: torch.cuda.CUDAGraph
    output: Tensor
    first_output: Tensor
    run: Callable[[], Tensor]  # holds the tensors that the graph uses


_captured: dict[str, _Captured] = {}  # in a worker's process


class Inductor:
    """Starts to compile the networks in the background."""

    def __init__(self, networks: Sequence[Workload], directory: Path) -> None:
        # The later ones tend to take longer, and the longest should start first.
        distinct = {_peer_name(each): each for each in sorted(networks, key=lambda w: w.is_heavy)[::-1]}
        cores = len(os.sched_getaffinity(0))
        count = min(cores, len(distinct))
        self._directory, self._threads = directory, cores // max(count, 1)
        self._workers = [Worker(COMPILE_SECONDS, len(distinct)) for _ in range(count)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._pool = ThreadPoolExecutor(max(count, 1))
        self._holders: dict[str, Future[Worker]] = {
            name: self._pool.submit(self._compile, each) for name, each in distinct.items()
        }

    def wait(self) -> None:
        wait(self._holders.values())

    def time(self, network: Workload) -> Timing:
        """Raises NoResultError if it did not compile."""
        self.wait()
        output = Path(tempfile.mkdtemp(dir=self._directory), "output.pt")
        return self._holders[_peer_name(network)].result().call(_time, network, output)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _compile(self, network: Workload) -> Worker:
        worker = self._idle.get()
        try:
            worker.call(_capture, network, max(self._threads, HEAVY_THREADS * network.is_heavy))
        finally:
            self._idle.put(worker)
        return worker


def check_inductor(artifact: Artifact, timing: Timing) -> None:
    """Holds the output to Ferrule's bound. A training step was checked when it was timed."""
    if not isinstance(artifact.workload, TrainingWorkload):
        workload, _, expected = expectation(artifact)
        checked_error(workload, workload.as_declared(torch.load(timing.output)), expected)


def compiled(workload: Workload, device: str) -> Callable[[], Tensor]:
    """One run. Its first call compiles it."""
    module, inputs = workload.make_module(device), workload.make_inputs(device)
    set_up(workload, module)
    torch._dynamo.config.recompile_limit = RECOMPILE_LIMIT
    torch._inductor.config.freezing = not isinstance(workload, TrainingWorkload)
    if isinstance(workload, TrainingWorkload):
        return workload.make_step(module, inputs, torch.compile(workload.objective, dynamic=False))
    if isinstance(module, Looping):
        module.compile_parts()
    forward = module if isinstance(module, Looping) else torch.compile(module, dynamic=False)
    return torch.no_grad()(lambda: forward(*inputs))


def _peer_name(network: Workload) -> str:
    """Ferrule's target makes no difference to Inductor."""
    return network.name.removeprefix(f"{network.target}/")


def _capture(network: Workload, threads: int) -> None:
    torch.set_num_threads(threads)
    torch._inductor.config.compile_threads = threads
    try:
        run = compiled(network, "cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # Autograd must not remember the default stream.
            first_output = run().clone()
        torch.cuda.synchronize()
    except Exception as error:
        torch.cuda.synchronize()  # This raises if the process is ruined. If not, it keeps its other graphs.
        raise NoResultError(f"{type(error).__name__}: {error}") from None
    _captured[_peer_name(network)] = _Captured(*capture(run, warm_ups=3), first_output, run)
    torch.cuda.empty_cache()


def _time(network: Workload, output: Path) -> Timing:
    if not (captured := _captured.get(_peer_name(network))):
        raise NoResultError("its process failed with another network")
    captured.output.fill_(torch.nan)
    steady = steady_us(captured.graph.replay)
    if isinstance(network, TrainingWorkload):
        check_descent(captured.first_output, captured.output)
    torch.save(captured.output, output)
    return Timing(steady, output)
