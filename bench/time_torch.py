"""Times PyTorch's eager kernels as a CUDA graph, with cuDNN's search on and TF32 allowed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from artifacts import Artifact
from results import TorchResult
from timing import Run, steady_us
from training import TrainingWorkload
from workload import Workload
from workloads import WORKLOADS


def time_torch(name: str, artifact: Artifact) -> TorchResult:
    run = _load(name, artifact)  # holds the tensors that the graph uses
    workload = WORKLOADS[name]
    has_run = workload.is_network and not isinstance(workload, TrainingWorkload)  # for its bound
    warm_ups = 1 if has_run else 3
    return TorchResult(steady_us(capture(run, warm_ups).replay))


def count_kernels(name: str, artifact: Artifact) -> int:
    """Time nothing in this process afterwards: the profiler stays attached, and may slow launches."""
    run = _load(name, artifact)
    run()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in profile.events())


def allow_fastest() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True


def eager(workload: Workload, module: nn.Module, inputs: list[Tensor]) -> Callable[[], Tensor]:
    """Sets PyTorch and the module up as they are timed."""
    allow_fastest()
    if isinstance(workload, TrainingWorkload):
        return workload.eager_step(module, inputs)
    if workload.channels_last:
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return lambda: module(*inputs)


def _load(name: str, artifact: Artifact) -> Run:
    return eager(WORKLOADS[name], artifact.load_module(), WORKLOADS[name].make_inputs("cuda"))


def capture(run: Run, warm_ups: int) -> torch.cuda.CUDAGraph:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(warm_ups):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return graph
