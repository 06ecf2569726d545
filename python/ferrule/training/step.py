"""A compiled training step."""

import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule.artifact import Artifact
from ferrule.compiled import CompiledModel
from ferrule.constants import is_constant, restore_constants
from ferrule.errors import InputError
from ferrule.executor import Executor
from ferrule.files import SAFETENSORS, Scratch, kind_of, replacing
from ferrule.imported import Imported
from ferrule.net import Array, DType
from ferrule.tensor_files import Entry, Safetensors
from ferrule.tensors import Tensor, from_stored, is_torch, to_stored
from ferrule.training import names

if TYPE_CHECKING:
    from ferrule.training.options import Follower

# In a file's metadata: the tensors that are left from the file that a checkpoint replaced, as a JSON list.
_KEPT = "ferrule.kept"


@dataclass(frozen=True)
class ImportedStep:
    """A step's network, and what else is needed to set and to save its state."""

    imported: Imported
    follower: "Follower"
    # The keys of the model's `state_dict`, in order.
    keys: Sequence[str]
    # Copies of the entries that the network has no weight for.
    unused: Mapping[str, Tensor]


class TrainingStep(CompiledModel):
    """What `ferrule.compile_training` returns. A call or a replay is one step, whose output is the loss."""

    def __init__(self, artifact: Artifact, device: str, executor: Executor, source: ImportedStep) -> None:
        super().__init__(artifact, device, executor, source.imported.flatten)
        self._follower, self._keys, self._unused = source.follower, source.keys, dict(source.unused)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes one step, with the options that the optimiser's groups have now."""
        self._follow()
        self._follower.note_step()
        return super().__call__(*args, **kwargs)

    def replay(self) -> None:
        self._follow()
        self._follower.note_step()
        super().replay()

    def run(self, /, *args: Tensor, **kwargs: Tensor) -> Any:
        self._follow()
        self._follower.note_step()
        return super().run(*args, **kwargs)

    def set(self, *, lr: float | Sequence[float]) -> None:
        """Sets the learning rate of every group, or of each from a list, until the group's own changes."""
        given, groups = lr.tolist() if hasattr(lr, "tolist") else lr, self._follower.group_count
        rates = list(given) if isinstance(given, list | tuple) else [given] * groups
        if len(rates) != groups:
            raise InputError(f"lr needs one value for each of {groups} groups, got {len(rates)}")
        if not all(isinstance(rate, Real) and 0 <= float(rate) < math.inf for rate in rates):
            raise InputError(f"a learning rate must be a finite number of at least 0, got {lr!r}")
        self._set_own({names.option(i, "lr"): DType.f32.encode(rate) for i, rate in enumerate(rates)})

    def reset(self) -> None:
        """The options stay, since they follow the optimiser's groups."""
        options = self._follower.state_names()
        self._store_weights({n: x for n, x in self._artifact.first_states().items() if n not in options})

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
            self._follow()  # What is set now comes after any change to the optimiser so far.
            super().set_weights(state_dict)
            for key, value in state_dict.items():
                if is_torch(kept := self._unused.get(self._aliases.get(key, key))):
                    self._unused[self._aliases.get(key, key)] = _like(kept, value)

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes all that later steps depend on, as safetensors.

        A file that was there keeps its other tensors, and a failure leaves it whole.
        """
        ports = self._artifact.weights
        with self._lock:
            self._take_options(self._follower.numbers_changed())
            entries = {n: Entry.of(ports[n].dtype, x) for n, x in self._executor.get_weights(ports).items()}
            entries |= {n: Entry.of(dtype, to_stored(self._unused[n], dtype)) for n, dtype in self._savable()}
        with replacing(path, SAFETENSORS) as file:
            is_merged = Path(path).is_file() and kind_of(Path(path))
            old = Safetensors.read(path) if is_merged else Safetensors({})
            metadata = {key: text for key, text in old.metadata.items() if key != _KEPT}
            if kept := [name for name in old.entries if name not in entries]:
                metadata[_KEPT] = json.dumps(kept)
            Safetensors({**old.entries, **entries}, metadata).write(file)

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Resumes from a checkpoint of the same model and kind of optimiser. Any other changes nothing."""
        import torch

        file, ports = Safetensors.read(path), self._artifact.weights
        kept = json.loads(file.metadata.get(_KEPT, "[]"))
        given = {n: entry.values(f"'{n}' in '{path}'") for n, entry in file.entries.items() if n not in kept}
        given = self._with_own_constants(self._upgraded(given, path))
        if missing := [name for name in ports if name not in given]:
            raise InputError(f"'{path}' is not a checkpoint of this step: it lacks {missing}")
        flags = [name for name in ports if name.startswith(names.prefix("decoupled_weight_decay"))]
        for name, own in self._executor.get_weights(flags).items():
            if given[name] != own:
                theirs, ours = ("Adam", "AdamW") if own else ("AdamW", "Adam")
                raise InputError(f"'{path}' is a checkpoint of {theirs}, but this step's optimiser is {ours}")
        tensors = {name: torch.from_numpy(values.copy()) for name, values in given.items()}
        bf16 = {n for n, entry in file.entries.items() if entry.dtype is DType.bf16 and not is_constant(n)}
        bf16 |= {n for n, port in ports.items() if port.dtype is DType.bf16 and is_constant(n)}
        self.set_weights({name: x.bfloat16() if name in bf16 else x for name, x in tensors.items()})

    def _with_own_constants(self, given: dict[str, Array]) -> dict[str, Array]:
        """Puts the checkpoint's constants under the numbers that they have in this step."""
        ports = self._artifact.weights
        with self._lock:
            stored = self._executor.get_weights(filter(is_constant, ports))
        own = {name: ports[name].dtype.decode(array) for name, array in stored.items()}
        saved = {name: array for name, array in given.items() if is_constant(name)}
        return {n: array for n, array in given.items() if n not in saved} | restore_constants(own, saved)

    def _upgraded(self, given: dict[str, Array], path: object) -> dict[str, Array]:
        """Format version 1 has no option but the learning rate, and SGD's count only with dampening."""
        if any(name.startswith(names.prefix("weight_decay")) for name in given):
            return given
        self._follow()
        ports = self._artifact.weights
        options = self._executor.get_weights(name for name in self._follower.state_names() if name in ports)
        if any(name.startswith(names.prefix("exp_avg")) for name in given):
            message = "is too old to say whether it is of Adam or of AdamW; check that this step's is right"
            warnings.warn(f"'{path}' {message}", stacklevel=3)
            return options | given
        counts = {name: np.ones((), np.int64) for name in ports if name.startswith(names.prefix("step"))}
        return options | counts | given

    def _follow(self) -> None:
        self._follower.check()
        self._take_options(self._follower.numbers_changed())

    def _take_options(self, changes: Mapping[str, float]) -> None:
        if changes:
            with self._lock:
                ports = self._artifact.weights
                if stored := {name: DType.f32.encode(x) for name, x in changes.items() if name in ports}:
                    self._store_weights(stored)
                self._follower.accept()

    def _file(self) -> Scratch:
        self._take_options(self._follower.numbers_changed())
        return super()._file()

    def _savable(self) -> list[tuple[str, DType]]:
        dtypes = {f"torch.{dtype.long_name}": dtype for dtype in DType}
        found = {name: str(x.dtype) for name, x in self._unused.items() if is_torch(x)}
        return [(name, dtypes[text]) for name, text in found.items() if text in dtypes]

    def _set_own(self, arrays: Mapping[str, Array]) -> None:
        """A group that trains nothing has no rate."""
        self.set_weights({name: array for name, array in arrays.items() if name in self._artifact.weights})


def _like(kept: Tensor, value: Tensor) -> Tensor:
    return kept.new_tensor(value) if not is_torch(value) else value.detach().to(kept, copy=True)
