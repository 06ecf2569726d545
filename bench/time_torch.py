"""Times PyTorch's eager kernels as a CUDA graph, with cuDNN's search on and TF32 allowed."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch

from workloads import Workload

Run = Callable[[], object]


@dataclass(frozen=True)
class TorchResult:
    steady_us: float
    kernels: int


def time_torch(workload: Workload) -> TorchResult:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    module, inputs = workload.instantiate()
    module.cuda()
    arguments = [tensor.cuda() for tensor in inputs.values()]

    def run() -> object:
        return module(*arguments)

    graph = capture(run)
    return TorchResult(steady_us(graph.replay), count_kernels(run))


def capture(run: Run) -> torch.cuda.CUDAGraph:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph


def steady_us(replay: Run, replays: int = 50, samples: int = 9) -> float:
    """Median time per replay, back to back. A spin kernel lets the host queue them all first."""
    times: list[float] = []
    for _ in range(samples):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(4_000_000)
        start.record()
        for _ in range(replays):
            replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / replays)
    return statistics.median(times)


def count_kernels(run: Run) -> int:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in profile.events())
