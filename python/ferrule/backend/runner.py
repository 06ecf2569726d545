"""Runs a graph on the model that serves the shapes of a call, which it compiles if there is none yet."""

import contextlib
import itertools
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence, Set
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes

from ferrule.backend.aliasing import Results
from ferrule.backend.fallback import Pieces, left_to_pytorch, warn_of_fallback
from ferrule.backend.options import Options
from ferrule.backend.programs import Program, Programs
from ferrule.backend.tracing import OfTensors, refused_nodes
from ferrule.composites.randomness import GENERATOR, draw_seed
from ferrule.errors import UnsupportedError
from ferrule.execution.repeat import likeness_of
from ferrule.from_torch.dynamo_sizes import DynamoSizes, is_data, traced_value
from ferrule.from_torch.program import decomposed
from ferrule.from_torch.updates import Effects

# A runner remembers which model serves this many sets of shapes, which the dynamic ones do not bound.
_MOST_SHAPES = 1 << 12

# The model for some shapes, unless there is nothing to compute, and what `Results.join` must know of them.
_Way = tuple[Program | None, Mapping[int, Any]]


def runner_of(
    module: fx.GraphModule,
    options: Options,
    as_traced: Container[int] | None = None,
    static_first: int = 0,
    warned_of: Set[str] = frozenset(),
) -> Callable[..., Any]:
    """`Results` explains `as_traced`, and `Programs` explains `static_first`."""
    if _is_on_numbers(module.graph):
        return module.forward
    return _Runner(module, options, as_traced, static_first, warned_of).run


def _is_on_numbers(graph: fx.Graph) -> bool:
    """Whether every op gives a Python number, such as a size."""
    results = [traced_value(node) for node in graph.nodes if node.op.startswith("call_")]
    return all(
        isinstance(each, int | float | torch.SymInt | torch.SymFloat | torch.SymBool) for each in results
    )


def _signature(argument: Any) -> Hashable:
    if not isinstance(argument, torch.Tensor):
        return repr(argument)
    if is_data(argument) or argument.numel() == 0:
        return argument.shape, argument.stride()
    return repr(argument.item())


class _Likeness:
    """A quick test for arguments with the signatures of some earlier ones, which may be hundreds."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._is_data = [*map(is_data, arguments)]
        self._others = {i: _signature(x) for i, x in enumerate(arguments) if not self._is_data[i]}
        self._are_alike = likeness_of(self.data_of(arguments))

    def data_of(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return [*itertools.compress(arguments, self._is_data)] if self._others else arguments

    def holds_for(self, arguments: Sequence[Any]) -> bool:
        are_same = all(_signature(arguments[i]) == signature for i, signature in self._others.items())
        return are_same and self._are_alike(*self.data_of(arguments))


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Hides a compile from the caller's dispatch modes, and from PyTorch's generator.

    A checkpoint repeats a call with the generator's state restored, and compiles only the first time.
    """
    with _disable_current_modes(), torch.random.fork_rng(devices=[]):
        yield


class _Runner:
    def __init__(
        self,
        module: fx.GraphModule,
        options: Options,
        as_traced: Container[int] | None,
        static_first: int,
        warned_of: Set[str],
    ) -> None:
        self._warned_of = warned_of
        self._module, self._options, self._static_first = module, options, static_first
        self._sizes, self._results = DynamoSizes(module.graph), Results(module, as_traced)
        self._programs = Programs(self._results, self._sizes, options, static_first, self._forget)
        self._changes_arguments: bool | None = None
        self._by_shapes: dict[Hashable, _Way] = {}
        self._last: tuple[_Likeness, _Way] | None = None
        # These take over once the importer has refused the graph.
        self._pieces: Pieces | None = None

    def run(self, *arguments: Any) -> Any:
        if self._pieces:
            return self._pieces.run(*arguments)
        last = self._last
        if not (last and last[0].holds_for(arguments)):
            if (way := self._find_way(arguments)) is None:
                return self.run(*arguments)
            self._last = last = _Likeness(arguments), way
        likeness, (program, known) = last
        if program is None:
            return self._results.join((), arguments, known)
        program.note_use()
        if GENERATOR in program.model._artifact.states:
            # So its numbers follow `torch.manual_seed`, as the model's own do.
            program.model.seed(draw_seed())
        return self._results.join(program.model(*likeness.data_of(arguments)), arguments, known)

    def _find_way(self, arguments: Sequence[Any]) -> _Way | None:
        """None if pieces have taken over."""
        key = tuple(map(_signature, arguments))
        if key in self._by_shapes:
            return self._by_shapes[key]
        with _unobserved():
            try:
                program = self._programs.serving(key, arguments) if self._has_work(arguments) else None
            except UnsupportedError as error:
                self._pieces = self._cut_around(error, arguments)
                return None
            way = program, self._results.at(self._sizes.evaluator(arguments))
        if len(self._by_shapes) >= _MOST_SHAPES:
            self._by_shapes.clear()
        self._by_shapes[key] = way
        return way

    def _forget(self, program: Program) -> None:
        self._by_shapes = {key: way for key, way in self._by_shapes.items() if way[0] is not program}

    def _has_work(self, arguments: Sequence[Any]) -> bool:
        """A graph that returns only views may still change its arguments."""
        if self._results.computed:
            return True
        if self._changes_arguments is None:
            program = decomposed(OfTensors(self._results, arguments, {}).exported(arguments))
            self._changes_arguments = bool(Effects.of(program).inputs)
        return self._changes_arguments

    def _cut_around(self, error: UnsupportedError, arguments: Sequence[Any]) -> Pieces:
        def compile_piece(piece: fx.GraphModule) -> Callable[..., Any]:
            # PyTorch's ops may rely on the strides of the trace, so every result keeps them.
            every = range(len(piece.graph.nodes))
            return runner_of(piece, self._options, every, self._static_first, self._warned_of | causes)

        if not (
            self._options.fallback
            and (left := left_to_pytorch(self._module.graph, refused_nodes(self._results, arguments)))
        ):
            error.advice = None
            raise error
        causes = {f"{op}: {reason}" for op, _, reason in error.ops}
        if unheard := causes - self._warned_of:
            warn_of_fallback(sorted(unheard))
        return Pieces(self._module, left, compile_piece)
