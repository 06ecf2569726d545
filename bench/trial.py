"""Loads a compiled workload through the C API, and binds it to PyTorch's tensors on the GPU."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from arena import Arena
from artifacts import Artifact
from check import check_movement
from ferrule.dimensions import Dimension, Sizes
from ferrule.execution.runtime import ElementType, Instance, Model, Role
from ferrule.net.failures import FAILURES
from workload import Workload, joined

SHAPE_CHANGES = 5  # that are timed from each other shape

_Bindings = Mapping[tuple[Role, str], Tensor | None]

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
            # A run that fails also fills its results with NaN.
            results = {name: each for name, each in instance.outputs.items() if name not in FAILURES}
            outputs = [arena.take(shape, _OUTPUT_TYPES[code]) for code, shape, _ in results.values()]
            ports = [(Role.INPUT, name) for name in model.tensors(Role.INPUT)]
            ports += [(Role.OUTPUT, name) for name in results]
            bindings = dict(zip(ports, [*arguments, *outputs], strict=True))
            _prepare(instance, workload.sizes or {}, bindings)
            new_shape_ms = None
            if workload.sizes:
                new_shape_ms = _new_shape_ms(instance, model.dimensions(), workload.sizes, bindings)
            stream = torch.cuda.current_stream().cuda_stream
            trial = Trial(workload, instance, stream, arguments, workspace, outputs, new_shape_ms)
            trial.poison()
            yield trial


def _prepare(instance: Instance, sizes: Sizes, bindings: _Bindings) -> None:
    instance.set_sizes(sizes)
    for (role, name), tensor in bindings.items():
        instance.bind(role, name, tensor)
    instance.capture()


def _new_shape_ms(
    instance: Instance, dimensions: Mapping[str, Dimension], sizes: Sizes, bindings: _Bindings
) -> float:
    """The slower of the changes to `sizes` from the largest, and from the next, with like kernels."""

    def change_from(others: Sizes) -> float:
        _prepare(instance, others, dict.fromkeys(bindings))
        began = time.perf_counter()
        _prepare(instance, sizes, bindings)
        return (time.perf_counter() - began) * 1000

    largest = {name: each.most for name, each in dimensions.items()}
    nearest = {name: size + 1 if size < largest[name] else size - 1 for name, size in sizes.items()}
    return max(
        statistics.median(change_from(others) for _ in range(SHAPE_CHANGES)) for others in (largest, nearest)
    )
