"""Times PyTorch's eager kernels as a CUDA graph, with cuDNN's search on and TF32 allowed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from artifacts import Artifact
from results import TorchResult
from timing import SAMPLES, steady_us
from training import TrainingWorkload
from workload import Workload


def time_torch(artifact: Artifact, samples: int = SAMPLES) -> TorchResult:
    run, workload = _load(artifact), artifact.workload  # `run` holds the tensors that the graph uses.
    has_run = workload.is_network and not isinstance(workload, TrainingWorkload)  # for its bound
    graph, _ = capture(run, warm_ups=1 if has_run else 3)
    return TorchResult(steady_us(graph.replay, samples))


def count_kernels(artifact: Artifact) -> int:
    """Time nothing in this process afterwards: the profiler stays attached, and may slow launches."""
    run = _load(artifact)
    run()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in profile.events())


def allow_fastest(workload: Workload) -> None:
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.matmul.allow_tf32 = workload.precision != "auto"


def set_up(workload: Workload, module: nn.Module) -> None:
    """Sets PyTorch and the module up as they are timed."""
    allow_fastest(workload)
    if (layout := workload.layout_of(workload.shapes[0])) is not torch.contiguous_format:
        module.to(memory_format=layout)  # type: ignore[call-overload]


def eager(workload: Workload, module: nn.Module, inputs: list[Tensor]) -> Callable[[], Tensor]:
    set_up(workload, module)
    if isinstance(workload, TrainingWorkload):
        return workload.make_step(module, inputs)
    return lambda: module(*inputs)


def _load(artifact: Artifact) -> Callable[[], Tensor]:
    return eager(artifact.workload, artifact.load_module(), artifact.workload.make_inputs("cuda"))


def capture(run: Callable[[], Tensor], warm_ups: int) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """The graph, and the tensor that its replays write."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(warm_ups):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run()
    return graph, output
