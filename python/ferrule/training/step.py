"""A compiled training step."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from ferrule.artifact import Artifact
from ferrule.compiled import CompiledModel
from ferrule.errors import InputError
from ferrule.executor import Executor
from ferrule.files import replacing
from ferrule.imported import Imported
from ferrule.net import Array, DType
from ferrule.tensor_files import read_weights, write_safetensors
from ferrule.tensors import Tensor, from_stored, is_torch, to_stored
from ferrule.training import names


@dataclass(frozen=True)
class ImportedStep:
    """A step's network, and what else is needed to set and to save its state."""

    imported: Imported
    groups: int
    # The keys of the model's `state_dict`, in order.
    keys: Sequence[str]
    # Copies of the entries that the network has no weight for.
    unused: Mapping[str, Tensor]


class TrainingStep(CompiledModel):
    """What `ferrule.compile_training` returns. A call or a replay is one step, whose output is the loss."""

    def __init__(self, artifact: Artifact, device: str, executor: Executor, source: ImportedStep) -> None:
        super().__init__(artifact, device, executor, source.imported.flatten)
        self._groups, self._keys, self._unused = source.groups, source.keys, dict(source.unused)

    def set(self, *, lr: float | Sequence[float]) -> None:
        """Sets the learning rate of later steps: one for every parameter group, or a list of one for each."""
        given = lr.tolist() if hasattr(lr, "tolist") else lr
        rates = list(given) if isinstance(given, list | tuple) else [given] * self._groups
        if len(rates) != self._groups:
            raise InputError(f"lr needs one value for each of {self._groups} groups, got {len(rates)}")
        if not all(isinstance(rate, Real) and 0 <= float(rate) < math.inf for rate in rates):
            raise InputError(f"a learning rate must be a finite number of at least 0, got {lr!r}")
        self._set_own({names.learning_rate(i): DType.f32.encode(rate) for i, rate in enumerate(rates)})

    def seed(self, seed: int) -> None:
        """Starts the sequence of dropout masks that belongs to `seed`."""
        if not (isinstance(seed, Integral) and 0 <= int(seed) < names.SEED_LIMIT):
            raise InputError(f"a seed must be a whole number from 0 to 2^53 - 1, got {seed!r}")
        self._set_own({names.GENERATOR: np.array([seed, 0], np.int64)})

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the model's parameters and buffers, on the CPU, for its `load_state_dict`."""
        import torch

        ports, first = self._artifact.weights, {key: self._aliases.get(key, key) for key in self._keys}
        with self._lock:
            stored = self._executor.get_weights({*first.values()} & ports.keys())
            tensors = {name: x.clone() if is_torch(x) else x for name, x in self._unused.items()}
        for name, array in stored.items():
            tensors[name] = from_stored(array, ports[name].dtype, torch.device("cpu"))
        return {key: tensors[name] for key, name in first.items()}

    def set_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        """Replaces any parameters or buffers. A wrong name, shape or type changes nothing."""
        with self._lock:
            super().set_weights(state_dict)
            for key, value in state_dict.items():
                if is_torch(kept := self._unused.get(self._aliases.get(key, key))):
                    self._unused[self._aliases.get(key, key)] = _like(kept, value)

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes all that later steps depend on, as safetensors. A failure leaves an existing file whole."""
        ports = self._artifact.weights
        with self._lock:
            stored = self._executor.get_weights(ports)
            entries = [(name, ports[name].dtype, array) for name, array in stored.items()]
            entries += [
                (name, dtype, to_stored(self._unused[name], dtype)) for name, dtype in self._savable()
            ]
        with replacing(path) as file:
            write_safetensors(file, entries)

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Resumes from a checkpoint of the same model and kind of optimiser. Any other changes nothing."""
        import torch

        entries, ports = read_weights(Path(path)), self._artifact.weights
        if missing := [name for name in ports if name not in entries]:
            raise InputError(f"'{path}' is not a checkpoint of this step: it lacks {missing}")
        cpu = torch.device("cpu")
        self.set_weights({name: from_stored(array, dtype, cpu) for name, (dtype, array) in entries.items()})

    def _savable(self) -> list[tuple[str, DType]]:
        dtypes = {f"torch.{dtype.long_name}": dtype for dtype in DType}
        found = {name: str(x.dtype) for name, x in self._unused.items() if is_torch(x)}
        return [(name, dtypes[text]) for name, text in found.items() if text in dtypes]

    def _set_own(self, arrays: Mapping[str, Array]) -> None:
        """A step that draws nothing has no generator, and a group that trains nothing has no rate."""
        self.set_weights({name: array for name, array in arrays.items() if name in self._artifact.weights})


def _like(kept: Tensor, value: Tensor) -> Tensor:
    return kept.new_tensor(value) if not is_torch(value) else value.detach().to(kept, copy=True)
