"""Runs a graph on the model that serves the shapes of a call, which it compiles if there is none yet."""

import contextlib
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
from ferrule.from_torch.dynamo_sizes import DynamoSizes, is_data, traced_value
from ferrule.from_torch.program import decomposed
from ferrule.from_torch.updates import Effects

# A runner remembers which model serves this many sets of shapes, which the dynamic ones do not bound.
_MOST_SHAPES = 1 << 12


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
        self._programs = Programs(self._results, self._sizes, options, static_first)
        self._only_views = False if self._results.computed else None
        self._by_shapes: dict[Hashable, tuple[Program | None, Mapping[int, Any]]] = {}
        # These take over once the importer has refused the graph.
        self._pieces: Pieces | None = None

    def run(self, *arguments: Any) -> Any:
        if self._pieces:
            return self._pieces.run(*arguments)
        key = tuple(map(_signature, arguments))
        if (found := self._by_shapes.get(key)) is None:
            with _unobserved():
                self._prepare(key, arguments)
            return self.run(*arguments)
        program, known = found
        if program is None:
            return self._results.join((), arguments, known)
        program.note_use()
        if GENERATOR in program.model._artifact.states:
            # So its numbers follow `torch.manual_seed`, as the model's own do.
            program.model.seed(draw_seed())
        return self._results.join(program.model(*filter(is_data, arguments)), arguments, known)

    def _prepare(self, key: tuple[Hashable, ...], arguments: Sequence[Any]) -> None:
        try:
            program = self._programs.serving(key, arguments) if self._has_work(arguments) else None
        except UnsupportedError as error:
            self._pieces = self._cut_around(error, arguments)
            return
        if len(self._by_shapes) >= _MOST_SHAPES:
            self._by_shapes.clear()
        kept = {None, *self._programs.kept}
        self._by_shapes = {shapes: found for shapes, found in self._by_shapes.items() if found[0] in kept}
        self._by_shapes[key] = program, self._results.at(self._sizes.evaluator(arguments))

    def _has_work(self, arguments: Sequence[Any]) -> bool:
        """A graph that returns only views may still change its arguments."""
        if self._only_views is None:
            program = decomposed(OfTensors(self._results, arguments, {}).exported(arguments))
            self._only_views = not Effects.of(program).inputs
        return not self._only_views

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
