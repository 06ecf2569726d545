"""A compiled training step."""

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.build import Build
from ferrule.errors import InputError
from ferrule.execution.compiled import CompiledModel
from ferrule.net import Array, DType
from ferrule.storage.constants import is_constant, restore_constants
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import Entry
from ferrule.storage.tensors import Tensor, from_stored, is_torch, to_stored, torch_dtype
from ferrule.training import names
from ferrule.training.checkpoints import Checkpoint, write_checkpoint
from ferrule.training.smaller_batches import Shapes, SmallerBatches
from ferrule.translation.imported import Imported

if TYPE_CHECKING:
    from ferrule.training.options import Follower

# How the names start of the states that mean nothing right after an update.
_PARTIAL = (names.prefix(names.GRADIENT_SUM), names.prefix(names.AT_LAST_UPDATE))
# And of those that a step has or lacks according to its options.
_OPTIONAL = (
    *(names.GRAD_NORM, names.LOSS_SCALE, names.FINITE_STEPS, names.ACCUMULATED),
    *(names.prefix(names.EMA), *_PARTIAL),
)


@dataclass(frozen=True)
class ImportedStep:
    """A step's network, and what else is needed to set and to save its state."""

    imported: Imported
    follower: "Follower"
    # The keys of the model's `state_dict`, in order.
    keys: Sequence[str]
    # Copies of the entries that the network has no weight for.
    unused: Mapping[str, Tensor]
    accumulate: int
    has_target: bool
    # Gives a network with the same states, for inputs of other shapes.
    import_at: Callable[[Shapes], Imported]


class TrainingStep(CompiledModel):
    """What `ferrule.compile_training` returns. A call or a replay is one step, whose output is the loss."""

    def __init__(self, artifact: Artifact, build: Build, source: ImportedStep) -> None:
        super().__init__(artifact, build.device, source.imported.flatten)
        self._follower, self._keys, self._unused = source.follower, source.keys, dict(source.unused)
        self._accumulate, self._shapes = source.accumulate, [view.shape for view in self._inputs.values()]
        self._smaller: SmallerBatches | None = SmallerBatches(
            artifact, build, source.import_at, source.has_target
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy does not take along the module and the loss, which need not allow that."""
        return super().__getstate__() | {"_smaller": None}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes one step, with the options that the optimiser's groups have now."""
        self._follow()
        self._follower.note_step()
        batch = self._in_order(args, kwargs)
        is_full = [getattr(x, "shape", None) for x in batch] == self._shapes
        if is_full or not (self._smaller and (shapes := self._smaller.shapes_of(self, batch))):
            return self._take_step(self, batch)
        with self._lock, self._smaller.program_for(self, shapes) as program:
            return self._take_step(program, batch)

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

    def grad_norm(self) -> float:
        """The norm of the last update's gradients, unscaled and before clipping. It waits for the stream."""
        if names.GRAD_NORM not in self._artifact.states:
            raise InputError("the step takes no norm; compile it with max_grad_norm, which may be math.inf")
        return self._read(names.GRAD_NORM)

    def loss_scale(self) -> float:
        """The factor of the next call's loss, which is 1 without loss scaling. It waits for the stream."""
        return self._read(names.LOSS_SCALE) if names.LOSS_SCALE in self._artifact.states else 1.0

    def state_dict(self, *, ema: bool = False) -> dict[str, Tensor]:
        """Copies of the model's parameters and buffers, on the CPU, for its `load_state_dict`.

        With `ema`, the moving averages take the place of the trained parameters.
        """
        import torch

        ports, first = self._artifact.weights, {key: self._aliases.get(key, key) for key in self._keys}
        sources = {name: name for name in first.values() if name in ports}
        if ema and not self._averages():
            raise InputError("the step keeps no average of its weights; compile it with ema_decay")
        if ema:
            sources |= self._averages()
        with self._lock:
            stored = self._executor.get_weights(sources.values())
            tensors = {name: x.clone() if is_torch(x) else x for name, x in self._unused.items()}
        for name, source in sources.items():
            tensor = from_stored(stored[source], ports[source].dtype, torch.device("cpu"))
            tensors[name] = tensor.to(torch_dtype(ports[name].dtype))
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
        write_checkpoint(path, entries, self._describe_sums() if names.ACCUMULATED in ports else None)

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Resumes from a checkpoint of the same model and kind of optimiser. Any other changes nothing."""
        import torch

        saved, ports = Checkpoint.read(path), self._artifact.weights
        given = self._with_own_constants(self._upgraded(saved.values, path))
        if given.get(names.ACCUMULATED) and (theirs := saved.summed_by) != self._describe_sums():
            raise InputError(
                f"'{path}' was saved between two updates, by a step with {theirs}, so it does not fit one "
                f"with {self._describe_sums()}; load one that was saved right after an update"
            )
        given = self._with_own_options(given)
        if missing := [name for name in ports if name not in given]:
            raise InputError(f"'{path}' is not a checkpoint of this step: it lacks {missing}")
        flags = [name for name in ports if name.startswith(names.prefix("decoupled_weight_decay"))]
        for name, own in self._executor.get_weights(flags).items():
            if given[name] != own:
                theirs, ours = ("Adam", "AdamW") if own else ("AdamW", "Adam")
                raise InputError(f"'{path}' is a checkpoint of {theirs}, but this step's optimiser is {ours}")
        tensors = {name: torch.from_numpy(values.copy()) for name, values in given.items()}
        bf16 = {name for name in saved.bf16 if not is_constant(name)}
        made_here = {n for n in ports if is_constant(n) or n.startswith(_PARTIAL)}
        bf16 |= {name for name in made_here if ports[name].dtype is DType.bf16}
        self.set_weights({name: x.bfloat16() if name in bf16 else x for name, x in tensors.items()})

    def _describe_sums(self) -> str:
        """Gradients that have been summed so far are of use only to a step with the same description."""
        scaling = "a" if names.LOSS_SCALE in self._artifact.states else "no"
        return f"accumulate={self._accumulate} and {scaling} loss scale"

    def _with_own_options(self, given: dict[str, Array]) -> dict[str, Array]:
        """Drops the states of options that this step lacks, and starts those that the checkpoint lacks."""
        ports = self._artifact.weights
        given = {name: x for name, x in given.items() if name in ports or not name.startswith(_OPTIONAL)}
        first = self._artifact.first_states().items()
        lacking = {
            n: ports[n].dtype.decode(x) for n, x in first if n.startswith(_OPTIONAL) and n not in given
        }
        for name, average in self._averages().items():
            if average in lacking and name in given:
                lacking[average] = given[name].astype(np.float32)
        return given | lacking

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

    def _take_step(self, program: CompiledModel, batch: Sequence[Tensor]) -> Tensor:
        return program._call(batch)

    def _read(self, name: str) -> float:
        with self._lock:
            return float(self._executor.get_weights([name])[name])

    def _averages(self) -> dict[str, str]:
        """The state that holds each trained parameter's moving average, if there are any."""
        start = names.prefix(names.EMA)
        return {name.removeprefix(start): name for name in self._artifact.states if name.startswith(start)}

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
