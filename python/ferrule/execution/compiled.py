"""A compiled model."""

import copy
import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.devices import Device
from ferrule.composites.randomness import GENERATOR, SEED_LIMIT, first_state
from ferrule.dimensions import Sizes, sizes_of
from ferrule.errors import DeviceError, InputError
from ferrule.execution.cuda_executor import CudaExecutor
from ferrule.execution.executor import Executor
from ferrule.execution.host_executor import HostExecutor
from ferrule.execution.profiler import run_profiler
from ferrule.execution.repeat import Repeat
from ferrule.net import Array
from ferrule.ports.calling import by_name, in_order
from ferrule.ports.views import View, Views
from ferrule.profiling import Profile
from ferrule.progress import doing
from ferrule.quantization.report import QuantizationReport
from ferrule.storage.files import ARTIFACT, replacing
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensors import Place, Tensor, as_tensor, from_stored, is_torch, place_of, to_stored
from ferrule.storage.weight_values import check_overlaps, without_fixed
from ferrule.translation.imported import Flatten, Rebuild


class CompiledModel:
    """What `ferrule.compile` and `ferrule.load` return. `device` is "cuda", "sim" or "reference".

    Results are NumPy arrays or torch tensors, as the inputs were, and are the caller's to keep. If the model
    has state, every call and replay advances it. A copy or a pickle has its own weights and state, and empty
    fixed buffers.
    """

    def __init__(
        self,
        artifact: Artifact,
        device: Device,
        flatten: Flatten | None = None,
        rebuild: Rebuild | None = None,
    ) -> None:
        self.device = device.kind
        self._artifact, self._executor = artifact, _executor_on(device, artifact)
        self._flatten, self._rebuild = flatten, rebuild
        calling = artifact.calling
        views = Views.of(artifact.ports, calling)
        self._inputs, self._outputs = views.inputs, views.outputs
        self._patterns = {n: view.arrange(artifact.shapes.pattern(n)) for n, view in self._inputs.items()}
        self._unused_weights, self._aliases = set(calling.unused_weights), calling.aliases
        self._overlaps = calling.overlaps
        self._start()

    def _start(self) -> None:
        """Sets up what a copy does not take along: the lock and the fixed buffers."""
        self._lock = threading.RLock()
        # Those of the fixed buffers, and those that were last asked for.
        self._fixed = self._recent = Views.of(self._artifact.ports, self._artifact.calling)
        self._unset = set(self._inputs)
        self._place: Place = None
        self._has_outputs = False
        self._repeat: Repeat | None = None

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._file()
            return vars(self) | {"_lock": None, "_place": None, "_repeat": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        CompiledModel._start(self)

    def __copy__(self) -> "CompiledModel":
        """Two models cannot share fixed buffers, so there is no shallow copy."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(
                f"{name}: {view.type_name}[{', '.join(map(str, view.arrange(extents[name])))}]"
                for name, view in views.items()
            )
            for views, extents in (
                (self._inputs, self._artifact.shapes.inputs),
                (self._outputs, self._artifact.shapes.outputs),
            )
        )
        return f"<{type(self).__name__} ({inputs}) -> ({outputs}) on {self.device}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the model on these tensors. The fixed buffers are not involved."""
        return self._call(self._in_order(args, kwargs))

    def set_input(self, /, *args: Tensor, **kwargs: Tensor) -> None:
        """Copies any of the inputs, by position or name, into the fixed buffers.

        If their shapes change the size of a dimension, the other inputs that have it must be set again.
        """
        given = self._by_name(args, kwargs)
        with self._lock:
            self._set_inputs(given, {**self._fixed.ports.sizes, **self._sizes_of(given)})

    def capture(self) -> None:
        """Builds the graph for the fixed buffers now, so that the first replay need not."""
        with self._lock:
            self._executor.capture()

    def replay(self) -> None:
        """Launches the graph on the fixed buffers, on the current stream, and does not wait."""
        with self._lock:
            if self._unset:
                raise InputError(f"set_input() has not been given the inputs {sorted(self._unset)}")
            self._executor.replay()
            for output, name in self._artifact.calling.updated_inputs.items():
                ports = self._fixed.ports
                updated = self._executor.get_output(ports.outputs[output], self._place)
                self._executor.set_input(ports.inputs[name], updated)
            self._has_outputs = True

    def get_output(self, key: int | str = 0) -> Tensor:
        """A copy of an output of the last replay, of the kind of tensor that `set_input` last got."""
        names = list(self._outputs)
        name = names[key] if isinstance(key, int) and -len(names) <= key < len(names) else key
        if not isinstance(name, str) or name not in self._outputs:
            raise InputError(f"the model has no output {key!r}; it has {names}")
        with self._lock:
            if not self._has_outputs:
                raise InputError("there is no output before the first replay() or run() at the present sizes")
            view = self._fixed.outputs[name]
            return view.from_port(self._executor.get_output(view.port, self._place))

    def run(self, /, *args: Tensor, **kwargs: Tensor) -> Any:
        """`set_input`, `replay`, and then all the outputs."""
        with self._lock:
            self.set_input(*args, **kwargs)
            return self._replay_for_result(self._by_name(args, kwargs))

    def seed(self, seed: int) -> None:
        """Restarts the model's random numbers, with the sequence that belongs to `seed`."""
        if not (isinstance(seed, Integral) and 0 <= int(seed) < SEED_LIMIT):
            raise InputError(f"a seed must be a whole number from 0 to 2^53 - 1, got {seed!r}")
        if GENERATOR in self._artifact.states:
            self.set_weights({GENERATOR: first_state(int(seed))})

    def reset(self) -> None:
        """Puts every state back to the value that it had when the model was compiled or loaded."""
        if self._artifact.states:
            self._store_weights(self._artifact.first_states())

    def info(self) -> dict[str, Any]:
        """What `ferrule inspect --json` prints."""
        return copy.deepcopy(self._artifact.info)

    def explain(self) -> str:
        """Why each op was fused or not, and each layout and schedule: what `--explain` prints."""
        with self._lock:
            return self._artifact.explain()

    def quantization_report(self) -> QuantizationReport:
        """The quantised layers, ranked by the error that each added on the calibration inputs."""
        if self._artifact.report is None:
            raise InputError(
                "there is a report only for a model that was compiled with quantize= and calibration=, "
                "and an artifact does not keep it"
            )
        return self._artifact.report

    def profile(
        self,
        /,
        *args: Any,
        warmup: int | None = None,
        steps: int | None = None,
        trace: str | os.PathLike[str] | None = None,
        graph: bool = True,
        **kwargs: Any,
    ) -> Profile:
        """Times each kernel on the GPU, with the arguments of a call, or on random data if there are none.

        Args:
            warmup: How many replays to leave out first.
            steps: How many replays to record.
            trace: Where to write a Chrome trace of those, which Perfetto opens.
            graph: Whether to replay the graph, or to launch its kernels one by one.
        """
        for name, number, least in ("warmup", warmup, 0), ("steps", steps, 1):
            if number is not None and not (isinstance(number, Integral) and number >= least):
                raise InputError(f"{name} must be a whole number of at least {least}, got {number!r}")
        values = self._in_order(args, kwargs) if args or kwargs else []
        return self._profile(values, graph, warmup=warmup, steps=steps, trace=trace)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the artifact, with the current weights. A failure leaves an existing file as it was."""
        with self._lock, Path(self._file()).open("rb") as source, replacing(path, ARTIFACT) as file:
            shutil.copyfileobj(source, file)

    def get_weights(self) -> dict[str, Tensor]:
        """Copies of the weights and states by name, as NumPy arrays, once the runs so far have ended."""
        ports = self._artifact.weights
        with self._lock:
            stored = self._executor.get_weights(ports)
        return {name: from_stored(array, ports[name].dtype, None) for name, array in stored.items()}

    def set_weights(self, state_dict: Mapping[str, Tensor]) -> None:
        """Replaces any of the weights, with no recompile. A wrong name, shape or type changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise InputError(
                f"weights must be a mapping from names to tensors, got {type(state_dict).__name__}"
            )
        state_dict = {self._aliases.get(name, name): value for name, value in state_dict.items()}
        state_dict = without_fixed(self._artifact.calling.fixed_weights, state_dict)
        ports = self._artifact.weights
        if unknown := [name for name in state_dict if name not in ports and name not in self._unused_weights]:
            raise InputError(f"the model has no weights named {unknown}")
        check_overlaps(self._overlaps, state_dict)
        stored = {
            name: to_stored(View.of("weight", ports[name]).to_port(value), ports[name].dtype)
            for name, value in state_dict.items()
            if name in ports
        }
        if stored:
            self._store_weights(stored)

    def _call(self, values: Sequence[Tensor]) -> Any:
        with self._lock:
            outputs = self._repeat and self._repeat.run(values)
        given = dict(zip(self._inputs, values, strict=True))
        return self._result(outputs or self._check_and_run(given), given)

    def _check_and_run(self, given: Mapping[str, Tensor]) -> list[Tensor]:
        values, calling, executor = list(given.values()), self._artifact.calling, self._executor
        views = self._views_for(values)
        inputs = [views.inputs[name].to_port(value) for name, value in given.items()]
        calling.check_updatable(given)

        def run() -> list[Tensor]:
            with self._lock:
                outputs = executor.call(views.ports, inputs, place_of(inputs))
            return [view.from_port(y) for view, y in zip(views.outputs.values(), outputs, strict=True)]

        if sources := [value for value in values if is_torch(value) and value.requires_grad]:
            from ferrule.execution.gradients import without_backward

            outputs = without_backward(run, sources)
        else:
            outputs = run()
        is_plain = inputs and not calling.updated_inputs
        if is_plain and isinstance(executor, CudaExecutor) and all(map(executor.takes_as_it_lies, inputs)):
            self._repeat = Repeat(executor, views.ports, values, outputs)
        return outputs

    def _set_inputs(self, values: Mapping[str, Tensor], sizes: Sizes, afresh: bool = False) -> None:
        """With `afresh`, nothing that the fixed buffers held before counts."""
        views = self._views_at({name: sizes[name] for name in self._artifact.dimensions})
        given = {name: views.inputs[name].to_port(value) for name, value in values.items()}
        if afresh:
            self._unset, self._has_outputs = set(self._inputs), False
        if views.ports != self._fixed.ports:
            self._executor.resize(views.ports)
            self._unset |= {name for name, view in views.inputs.items() if view != self._fixed.inputs[name]}
            self._fixed, self._has_outputs = views, False
        for name, tensor in given.items():
            self._executor.set_input(views.inputs[name].port, tensor)
            self._unset.discard(name)
        if given:
            self._place = place_of(given.values())

    def _replay_for_result(self, given: Mapping[str, Tensor]) -> Any:
        self._artifact.calling.check_updatable(given)
        CompiledModel.replay(self)
        return self._result([CompiledModel.get_output(self, name) for name in self._outputs], given)

    def _profile(self, values: Sequence[Tensor], graph: bool, **options: Any) -> Profile:
        pairs = zip(self._views_for(values).inputs.values(), values, strict=True) if values else ()
        inputs = {view.port: to_stored(view.to_port(value), view.port.dtype) for view, value in pairs}
        if self.device != "cuda":
            raise DeviceError(f"profiling needs a GPU, but the model is on the device '{self.device}'")
        with self._lock:
            return run_profiler(self._file(), self._executor.gpu, inputs, graph, **options)

    def _store_weights(self, stored: Mapping[str, Array]) -> None:
        with self._lock:
            self._executor.set_weights(stored)
            self._artifact.replace_weights(stored)

    def _sizes_of(self, values: Mapping[str, Tensor]) -> Sizes:
        if not self._artifact.dimensions:
            return {}
        return sizes_of(self._patterns, {n: as_tensor(f"input '{n}'", x).shape for n, x in values.items()})

    def _views_for(self, values: Sequence[Tensor]) -> Views:
        if not self._artifact.dimensions:
            return self._fixed
        given = self._sizes_of(dict(zip(self._inputs, values, strict=True)))
        return self._views_at({**self._artifact.ports.sizes, **given})

    def _views_at(self, sizes: Sizes) -> Views:
        views = self._recent
        if views.ports.sizes != sizes:
            self._artifact.shapes.check(sizes)
            self._recent = views = views.at(self._artifact.shapes.at(sizes))
        return views

    def _file(self) -> Scratch:
        """The artifact, with the state that the runs so far have left."""
        if self._artifact.states:
            self._artifact.replace_weights(self._executor.get_weights(self._artifact.states))
        return self._artifact.file()

    def _in_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Tensor]:
        return in_order(self._inputs, self._flatten, args, kwargs)

    def _by_name(self, args: Sequence[Tensor], kwargs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return by_name(self._inputs, args, kwargs)

    def _result(self, outputs: list[Tensor], given: Mapping[str, Tensor]) -> Any:
        outputs = self._artifact.calling.results(dict(zip(self._outputs, outputs, strict=True)), given)
        if self._rebuild:
            return self._rebuild(outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _executor_on(device: Device, artifact: Artifact) -> Executor:
    if device.kind == "cuda":
        with doing("loading the weights"):
            return CudaExecutor(artifact, device.gpu)
    return HostExecutor(artifact, device.kind)
