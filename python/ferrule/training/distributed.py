"""A training step whose gradients are averaged by a process group."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.build import Build
from ferrule.errors import InputError
from ferrule.execution.compiled import CompiledModel
from ferrule.execution.cuda_executor import CudaExecutor
from ferrule.net import Array
from ferrule.profiling import Profile
from ferrule.storage.tensors import Tensor, from_stored, is_cuda, place_of, to_stored
from ferrule.training import names
from ferrule.training.ranks import Ranks
from ferrule.training.step import ImportedStep, TrainingStep


class DistributedStep(TrainingStep):
    """It launches the two halves that `buckets` describes, with the collectives between them."""

    def __init__(self, artifact: Artifact, build: Build, source: ImportedStep, ranks: Ranks) -> None:
        super().__init__(artifact, build, source)
        self._ranks = ranks
        self._no_buckets = [torch.zeros(1, device=ranks.device)] * (len(self._outputs) - 1)
        # The host follows this state, so that it need not wait for the device to learn whether to update.
        self._accumulated = 0

    def set_input(self, /, *_args: Tensor, **_kwargs: Tensor) -> NoReturn:
        _refuse("has no fixed buffers; call it with each batch")

    capture = replay = get_output = run = set_input

    def save(self, _path: str | os.PathLike[str]) -> NoReturn:
        _refuse("cannot be an artifact, which runs no collectives; use save_checkpoint()")

    def __getstate__(self) -> NoReturn:
        _refuse("cannot be copied or pickled; use save_checkpoint()")

    def _take_step(self, program: CompiledModel, batch: Sequence[Tensor]) -> Tensor:
        self._executor.refuse_capture("a step with a process group")
        with self._lock, torch.no_grad():
            events = self._events_of(program)
            loss, *buckets = program._call([*batch, *self._no_buckets])
            self._accumulated = (self._accumulated + 1) % self._accumulate
            if not self._accumulated:
                self._ranks.add_up(buckets, events)
                program._call([*batch, *buckets])
        if is_cuda(place := place_of(batch)):
            return loss
        dtype = self._outputs["loss"].port.dtype
        return from_stored(to_stored(loss, dtype), dtype, place)

    def _events_of(self, program: CompiledModel) -> list[Any]:
        """For each bucket, an event of the moment when it is filled. There are none on the host."""
        executor = program._executor
        if not (isinstance(executor, CudaExecutor) and is_cuda(self._ranks.device)):
            return []
        return [executor.event_of(name) for name in program._outputs if name != "loss"]

    def _describe_sums(self) -> str:
        return f"{super()._describe_sums()} on rank {self._ranks.own} of {self._ranks.count}"

    def _profile(self, values: Sequence[Tensor], graph: bool, **options: Any) -> Profile:
        return super()._profile([*values, *self._no_buckets] if values else [], graph, **options)

    def _store_weights(self, stored: Mapping[str, Array]) -> None:
        with self._lock:
            super()._store_weights(stored)
            if names.ACCUMULATED in stored:
                self._accumulated = int(stored[names.ACCUMULATED])


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"a step with a process group {reason}")
