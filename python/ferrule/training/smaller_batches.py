"""Programs for batches that are smaller than the example, such as the last of an epoch.

Each is static, and so is exact for batch norms and mean losses, and costs the full batch's program nothing.
It borrows the state for one call. The step's own program thus always has the latest, which a CUDA graph of
the caller's relies on.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.build import Build
from ferrule.errors import InputError, ModelError
from ferrule.execution.compiled import CompiledModel
from ferrule.net import Array
from ferrule.net.function import Content, content_of
from ferrule.progress import doing
from ferrule.storage.constants import is_constant
from ferrule.storage.tensors import Tensor, as_tensor
from ferrule.translation.imported import Imported

Shapes = tuple[tuple[int, ...], ...]

# Each has its own copy of the state, and its own workspace.
_MOST_PROGRAMS = 2


@dataclass(frozen=True)
class _Program:
    model: CompiledModel
    # For each of its weights that the step has too, the name that it has there.
    sources: Mapping[str, str]


class SmallerBatches:
    def __init__(
        self, artifact: Artifact, build: Build, import_at: Callable[[Shapes], Imported], has_target: bool
    ) -> None:
        """`artifact` is the step's, as it has just been compiled."""
        self._build, self._import_at, self._has_target = build, import_at, has_target
        self._constants = _constants_by_content(artifact)
        self._programs: dict[Shapes, _Program] = {}  # The least recently used comes first.

    def shapes_of(self, step: CompiledModel, batch: Sequence[Tensor]) -> Shapes | None:
        """None unless static axes have shrunk, all in one proportion, and not those of the target alone."""
        shapes, proportions, shrunk = [], set(), set()
        for (name, pattern), tensor in zip(step._patterns.items(), batch, strict=False):
            shapes.append(shape := tuple(as_tensor(f"input '{name}'", tensor).shape))
            if len(shape) != len(pattern):
                return None
            for size, full in zip(shape, pattern, strict=True):
                if isinstance(full, int) and size != full:
                    proportions.add(Fraction(size, full))
                    shrunk.add(name)
        if len(proportions) != 1 or (self._has_target and shrunk == {"target"}):
            return None
        return tuple(shapes) if 0 < proportions.pop() < 1 else None

    @contextlib.contextmanager
    def program_for(self, step: CompiledModel, shapes: Shapes) -> Iterator[CompiledModel]:
        """If anything fails, the step's state stays as it was."""
        step._executor.refuse_capture("a step on a smaller batch")
        held = step._executor.get_weights(step._artifact.weights)
        if shapes in self._programs:
            program = self._programs[shapes] = self._programs.pop(shapes)
            program.model._store_weights(self._handed_over(step, program.sources, held))
        else:
            program = self._programs[shapes] = self._compile(step, shapes, held)
        yield program.model
        step._store_weights(program.model._executor.get_weights(step._artifact.states))

    def _compile(self, step: CompiledModel, shapes: Shapes, held: Mapping[str, Array]) -> _Program:
        try:
            with doing("reading the model"):
                source = self._import_at(shapes)
        except ModelError as error:
            raise _refusal(step, shapes, str(error)) from error
        artifact, own = self._build.compile_imported(source), step._artifact
        sources = {name: name for name in artifact.weights if not is_constant(name)}
        if others := (artifact.states ^ own.states) | (sources.keys() - own.weights.keys()):
            raise _refusal(step, shapes, f"the model then differs in its use of {sorted(others)}")
        constants = _constants_by_content(artifact)
        sources |= {constants[each]: self._constants[each] for each in constants.keys() & self._constants}
        # Setting states after the load would take a second workspace on a GPU.
        artifact.replace_weights(self._handed_over(step, sources, held))
        if len(self._programs) == _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
            message = "the step compiles again for each smaller batch; declare what varies in dynamic_shapes"
            warnings.warn(message, stacklevel=5)
        return _Program(CompiledModel(artifact, self._build.device), sources)

    def _handed_over(
        self, step: CompiledModel, sources: Mapping[str, str], held: Mapping[str, Array]
    ) -> dict[str, Array]:
        """A checkpoint may have replaced a table of which the program has only a part, such as some rows."""
        for content, name in self._constants.items():
            is_replaced = content_of(held[name], step._artifact.weights[name].dtype) != content
            if is_replaced and name not in sources.values():
                raise InputError(
                    f"'{name}' has been replaced, and a smaller batch needs another constant in its place; "
                    "keep that tensor in a persistent buffer"
                )
        return {name: held[source] for name, source in sources.items()}


def _constants_by_content(artifact: Artifact) -> dict[Content, str]:
    """Their numbers differ from one program to another."""
    weights, ports = artifact.current_weights(), artifact.weights
    return {content_of(weights[name], ports[name].dtype): name for name in filter(is_constant, ports)}


def _refusal(step: CompiledModel, shapes: Shapes, reason: str) -> InputError:
    changes = [
        f"input '{name}' is {list(shape)}, not [{', '.join(map(str, pattern))}]"
        for (name, pattern), shape in zip(step._patterns.items(), shapes, strict=False)
        if shape != pattern
    ]
    return InputError(f"{'; '.join(changes)}; the step cannot be compiled for that: {reason}")
