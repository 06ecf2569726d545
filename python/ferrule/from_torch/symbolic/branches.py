"""Imports a module for all its sizes: one trace, and one more for each way that it turns on a size."""

import contextlib
import gc
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ferrule.dimensions import Dimension, Sizes
from ferrule.errors import CannotVaryError, ModelError, StateError
from ferrule.from_torch.calling import result_structure
from ferrule.from_torch.program import Arguments, decomposed
from ferrule.from_torch.rehearsal import MIXED_TRACES
from ferrule.from_torch.symbolic.guards import Fork, Review
from ferrule.from_torch.symbolic.outlines import are_same_programs, outline_of
from ferrule.from_torch.symbolic.regions import Region
from ferrule.from_torch.symbolic.symbols import Symbols
from ferrule.from_torch.symbolic.tracing import Subject, Trace
from ferrule.from_torch.updates import Effects
from ferrule.net import Builder, Network, branches
from ferrule.net.branching import MOST_BRANCHES
from ferrule.net.extent import condition
from ferrule.net.failures import FAILURES
from ferrule.translation.imported import Imported, Order

_MOST_TRACES = 4 * MOST_BRANCHES


@dataclass(frozen=True)
class Importer:
    """How a branch's program becomes a network."""

    # The ops that need no decomposition.
    translated: Container[str]
    import_program: Callable[..., Imported]


@dataclass(frozen=True)
class _Branch:
    program: ExportedProgram
    symbols: Symbols
    examples: Arguments
    region: Region
    # Where the model turns into it.
    line: str | None
    # The program before its decomposition, if it was traced over the whole ranges.
    exported: ExportedProgram | None


def usual_sizes(dimensions: Mapping[str, Dimension]) -> dict[str, Dimension]:
    """With defaults above 1 where they can be, as a model is less likely to treat those specially."""
    return {name: replace(each, size=min(max(each.size, 2), each.most)) for name, each in dimensions.items()}


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Symbolic traces make so many objects that looking for cycles among them takes a fifth of the time."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            stack.callback(gc.enable)
        gc.disable()
        yield


@_without_collecting()
def import_branches(
    subject: Subject,
    dimensions: Mapping[str, Dimension],
    first: Trace | None,
    importer: Importer,
) -> Imported:
    """`first` is a trace at the usual sizes, if one has been made."""
    defaults, whole = {name: each.size for name, each in dimensions.items()}, Region(usual_sizes(dimensions))
    search = _Search(subject, defaults, importer)
    search.explore(whole, first)
    if not search.serves_defaults():
        subject.export(subject.examples_at(defaults))  # The model may fail on its own example.
        if zeros := [name for name, size in defaults.items() if not size]:
            search.explore(whole.at_zero(zeros).positive())
    return search.join()


class _Search:
    def __init__(self, subject: Subject, defaults: Sizes, importer: Importer) -> None:
        self._subject, self._defaults, self._importer = subject, defaults, importer
        self._branches: list[_Branch] = []
        self._line: str | None = None
        # The buffers that some branch takes for constants.
        self._constants: set[str] = set()

    def explore(self, region: Region, first: Trace | None = None) -> None:
        forks = deque([Fork(region, None)])
        for done in range(1, _MOST_TRACES + 1):
            fork = forks.popleft()
            forks += self._follow(fork, trace := self._general_trace(fork.region, first))
            if (line := trace.symbols.layout_line) and done + len(forks) > MOST_BRANCHES:
                raise CannotVaryError(region.dimensions, f"Python asks how a tensor lies in memory at {line}")
            first = None
            if not forks:
                return
        raise _too_many(forks[0].line)

    def serves_defaults(self) -> bool:
        return any(branch.region.contains(self._defaults) for branch in self._branches)

    def join(self) -> Imported:
        if not self.serves_defaults():
            raise ModelError(
                f"the model takes a way of its own{_at(self._line)} at the example's sizes, "
                f"{dict(self._defaults)}, and no branch can be for a size of 0 alone"
            )
        first, *others = sorted(self._branches, key=lambda each: not each.region.contains(self._defaults))
        if others:  # One branch may leave state that another reads.
            examples = [branch.examples for branch in self._branches]
            self._subject.rehearse(*examples)
            self._subject.rehearse(*reversed(examples))
        effects = Effects.of(*(branch.program for branch in self._branches))
        if names := sorted(self._constants & effects.tensors):
            raise ModelError(
                f"at some sizes Python reads the value of '{names[0]}', and at others it is changed"
            )
        main = self._import(first, first.region, effects)
        networks, unused, fixed = [main.network], main.unused_weights, dict(main.fixed_weights)
        scaled = main.scaled_weights
        for branch in others:
            imported = self._import(branch, branch.region, effects, main.output_orders)
            if _results(branch, imported) != _results(first, main):
                raise ModelError(
                    f"the model branches on a size{_at(branch.line or first.line)}, and its results have "
                    f"other ranks, types or structure where {branch.region}; narrow the ranges"
                )
            networks.append(imported.network)
            unused &= imported.unused_weights
            fixed |= imported.fixed_weights
            scaled |= imported.scaled_weights
        network = _with_defaults(branches(networks), self._defaults)
        return replace(
            main, network=network, unused_weights=unused, fixed_weights=fixed, scaled_weights=scaled
        )

    def _general_trace(self, region: Region, made: Trace | None) -> Trace:
        """PyTorch takes an extent of 1 for a constant, so larger sizes are tried if the first give one."""
        dimensions = region.narrowed().dimensions
        trace, larger = made or self._subject.trace(dimensions), region.positive()
        trace.symbols.bind(region.dimensions)
        ones = dict.fromkeys(trace.symbols.ones())
        trace.symbols.bind(dimensions)
        for extent in ones:
            if (narrower := larger.where(condition(">", extent, 1))).some_sizes():
                larger = narrower
        if larger == region.positive() or not (sizes := larger.some_sizes()):
            return trace
        return self._subject.trace(
            {name: replace(each, size=sizes[name]) for name, each in dimensions.items()}
        )

    def _follow(self, fork: Fork, trace: Trace) -> Sequence[Fork]:
        """Notes what the model does in the trace, and returns the ways that it did not go."""
        if isinstance(exported := trace.program, ModelError):
            self._check_model_fails(exported, trace.examples, fork.region)
            return self._review(trace, fork.region).forks
        self._constants |= self._subject.rehearse(trace.examples)
        if review := self._widen_first(exported, trace.symbols, fork.region):
            return review.forks
        try:
            program = decomposed(exported, self._importer.translated, is_training=self._subject.is_training)
        except StateError:
            raise
        except ModelError as error:
            raise _only_when_symbolic(error, fork.region) from error
        review, is_whole = self._review(trace, fork.region), not fork.region.conditions
        self._add(
            _Branch(
                program,
                trace.symbols,
                trace.examples,
                review.region,
                fork.line,
                exported if is_whole else None,
            )
        )
        return review.forks

    def _review(self, trace: Trace, region: Region) -> Review:
        trace.symbols.finish()
        review = trace.symbols.review(region)
        self._line = review.line or self._line
        return review

    def _check_model_fails(self, error: ModelError, examples: Arguments, region: Region) -> None:
        """Raises if a trace failed at sizes at which the model itself may work."""
        is_cached = MIXED_TRACES in str(error)
        if is_cached or isinstance(error.__cause__, GuardOnDataDependentSymNode | ModelError):
            raise error
        try:
            self._subject.export(examples)
        except ModelError:
            return
        raise _only_when_symbolic(error, region) from error

    def _widen_first(self, exported: ExportedProgram, symbols: Symbols, region: Region) -> Review | None:
        """Spares the decomposition of a program that has the first one's ops. None if it has others."""
        if not (self._branches and (first := self._branches[0]).exported):
            return None
        if first.symbols.layout_line:  # The same ops may copy in one and not in the other.
            return None
        first.symbols.bind(dimensions := region.narrowed().dimensions)
        if not are_same_programs(first.exported, exported):
            return None
        review = symbols.review(region)
        if (ops := first.symbols.review(review.region, ops_alone=True)).forks:
            symbols.bind(dimensions)
            return None
        self._branches[0] = replace(first, region=first.region.union(ops.region))
        return review

    def _add(self, new: _Branch) -> None:
        """A branch for empty tensors alone cannot be written."""
        if not self._merge(new) and not new.region.zeros:
            self._branches.append(new)
        if len(self._branches) > MOST_BRANCHES:
            raise _too_many(new.line)

    def _merge(self, new: _Branch) -> bool:
        """Joins it with a branch, if one's program gives the other's network at that one's sizes."""
        own = self._branches and self._outline(new, new.region)
        for index, old in enumerate(self._branches):
            if own and own == self._outline(old, new.region):
                kept = old
            elif (other := self._outline(old, old.region)) and other == self._outline(new, old.region):
                kept = new
            else:
                continue
            self._branches[index] = replace(kept, region=old.region.union(new.region))
            return True
        return False

    def _outline(self, branch: _Branch, region: Region) -> object:
        effects = Effects.of(branch.program, first_seed=lambda: 0)
        try:
            network = self._import(branch, region, effects, {}, is_draft=True).network
        except ModelError:
            return None
        return outline_of(network), result_structure(branch.program)

    def _import(
        self,
        branch: _Branch,
        region: Region,
        effects: Effects,
        orders: Mapping[str, Order] | None = None,
        *,
        is_draft: bool = False,
    ) -> Imported:
        narrow, subject = region.narrowed(), self._subject
        builder = Builder(narrow.dimensions.values())
        for each in narrow.conditions:
            builder.assume(each)
        branch.symbols.bind(narrow.dimensions)
        return self._importer.import_program(
            branch.program,
            subject.module,
            subject.examples,
            builder,
            patterns=subject.patterns,
            output_orders=orders,
            takes_empties=is_draft,
            effects=effects,
        )


def _with_defaults(network: Network, sizes: Sizes) -> Network:
    first, *others = network.branches
    dimensions = {name: replace(each, size=sizes[name]) for name, each in first.signature.dimensions.items()}
    return replace(
        network, branches=(replace(first, signature=replace(first.signature, dimensions=dimensions)), *others)
    )


def _results(branch: _Branch, imported: Imported) -> object:
    return result_structure(branch.program), [
        (len(port.shape), port.dtype) for port in imported.network.outputs if port.name not in FAILURES
    ]


def _at(line: str | None) -> str:
    return f" at {line}" if line else ""


def _only_when_symbolic(error: ModelError, region: Region) -> CannotVaryError:
    return CannotVaryError(region.dimensions, f"with symbolic sizes, {error}")


def _too_many(line: str | None) -> ModelError:
    return ModelError(
        f"the model branches on its sizes in more than {MOST_BRANCHES} ways, as it does{_at(line)}; "
        "choose with torch.where, narrow the ranges, or leave that dimension static"
    )
