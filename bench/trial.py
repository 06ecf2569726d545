"""Loads a compiled workload through the C API, and binds it to PyTorch's tensors on the GPU."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from arena import Arena
from artifacts import Artifact
from check import check_movement
from ferrule.runtime import ElementType, Instance, Model, Role
from workload import Workload, joined

_OUTPUT_TYPES: dict[int, torch.dtype] = {
    ElementType.F32: torch.float32,
    ElementType.F16: torch.float16,
    ElementType.BF16: torch.bfloat16,
    ElementType.I64: torch.int64,
}


@dataclass(frozen=True)
class Trial:
    workload: Workload
    instance: Instance
    stream: int
    arguments: list[Tensor]  # held so that the bound memory stays allocated
    workspace: Tensor
    outputs: list[Tensor]
    new_shape_ms: float | None  # on the host, from the graph of another shape to this one's

    @property
    def output(self) -> Tensor:
        return joined(self.outputs)

    def replay(self) -> None:
        self.instance.launch(self.stream)

    def poison(self) -> None:
        for output in self.outputs:
            output.fill_(math.nan if output.is_floating_point() else -1)
        self.workspace.fill_(0xFF)  # NaN in every float type

    def check_second_input(self) -> None:
        """Replaces the inputs for good, and so comes last."""
        first = self.output.clone()
        for argument, tensor in zip(self.arguments, self.workload.make_inputs("cuda", seed=2), strict=True):
            argument.copy_(self.workload.as_declared(tensor))
        self.replay()
        check_movement(first, self.output)


@contextlib.contextmanager
def load(workload: Workload, artifact: Artifact, arguments: list[Tensor]) -> Iterator[Trial]:
    """A trial that is captured and poisoned, and replays on PyTorch's current stream. One at a time."""
    arena = Arena(arguments[0].device)
    arguments = [arena.take(each.shape, each.dtype).copy_(each) for each in arguments]
    with contextlib.closing(Model(artifact.path)) as model:
        workspace = arguments[0].new_empty(model.workspace_size, dtype=torch.uint8)
        with contextlib.closing(Instance(model, workspace if workspace.numel() else None)) as instance:
            instance.set_sizes(workload.sizes or {})
            outputs = [arena.take(shape, _OUTPUT_TYPES[code]) for code, shape, _ in instance.outputs.values()]
            if workload.sizes:
                instance.set_sizes({name: each.most for name, each in model.dimensions().items()})
                instance.capture()
            began = time.perf_counter()
            instance.set_sizes(workload.sizes or {})
            for name, tensor in zip(model.tensors(Role.INPUT), arguments, strict=True):
                instance.bind(Role.INPUT, name, tensor)
            for name, tensor in zip(instance.outputs, outputs, strict=True):
                instance.bind(Role.OUTPUT, name, tensor)
            instance.capture()
            new_shape_ms = (time.perf_counter() - began) * 1000 if workload.sizes else None
            stream = torch.cuda.current_stream().cuda_stream
            trial = Trial(workload, instance, stream, arguments, workspace, outputs, new_shape_ms)
            trial.poison()
            yield trial
