"""Times PyTorch's eager kernels as a CUDA graph, with cuDNN's search on and TF32 allowed."""

import torch

from results import TorchResult
from timing import Run, steady_us
from workloads import WORKLOADS


def time_torch(name: str) -> TorchResult:
    run = _eager(name)  # holds the tensors that the graph uses
    return TorchResult(steady_us(_capture(run).replay))


def count_kernels(name: str) -> int:
    """Time nothing in this process afterwards: the profiler stays attached, and may slow launches."""
    run = _eager(name)
    run()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in profile.events())


def _eager(name: str) -> Run:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    workload = WORKLOADS[name]
    module, inputs = workload.make_module().cuda(), workload.make_inputs("cuda")
    if workload.channels_last:
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return lambda: module(*inputs)


def _capture(run: Run) -> torch.cuda.CUDAGraph:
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
