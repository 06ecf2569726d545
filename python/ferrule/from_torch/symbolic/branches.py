"""Imports a module for all its sizes: one trace, and one more for each way that it turns on a size."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ferrule.dimensions import Dimension, Sizes
from ferrule.errors import CannotVaryError, ModelError
from ferrule.from_torch.calling import result_structure
from ferrule.from_torch.importer import import_program
from ferrule.from_torch.program import decomposed, export, rehearse
from ferrule.from_torch.symbolic.guards import Fork, Review
from ferrule.from_torch.symbolic.outlines import are_same_programs, outline_of
from ferrule.from_torch.symbolic.regions import Region
from ferrule.from_torch.symbolic.symbols import Symbols
from ferrule.from_torch.symbolic.tracing import Subject, Trace
from ferrule.imported import Imported, Order
from ferrule.net import Builder, Network, branches
from ferrule.net.branching import MOST_BRANCHES
from ferrule.net.extent import condition, symbol

_MOST_TRACES = 4 * MOST_BRANCHES


@dataclass(frozen=True)
class _Branch:
    program: ExportedProgram
    symbols: Symbols
    region: Region
    # Where the model turns into it.
    line: str | None


def usual_sizes(dimensions: Mapping[str, Dimension]) -> dict[str, Dimension]:
    """With defaults above 1 where they can be, as a model is less likely to treat those specially."""
    return {name: replace(each, size=min(max(each.size, 2), each.most)) for name, each in dimensions.items()}


def import_branches(subject: Subject, dimensions: Mapping[str, Dimension], first: Trace | None) -> Imported:
    """`first` is a trace at the usual sizes, if one has been made."""
    search = _Search(subject, {name: each.size for name, each in dimensions.items()})
    search.explore(Region(usual_sizes(dimensions)), first)
    return search.join()


class _Search:
    def __init__(self, subject: Subject, defaults: Sizes) -> None:
        self._subject, self._defaults = subject, defaults
        self._branches: list[_Branch] = []
        self._line: str | None = None
        # The first branch's, if that was made over the whole ranges.
        self._widest: Trace | None = None

    def explore(self, whole: Region, first: Trace | None) -> None:
        forks = deque([Fork(whole, None)])
        for _ in range(_MOST_TRACES):
            fork = forks.popleft()
            forks += self._follow(fork, first or self._subject.trace(fork.region.narrowed().dimensions))
            first = None
            if not forks:
                break
        else:
            raise _too_many(forks[0].line)
        if not self._serving(self._defaults):
            self._reach_defaults(whole)

    def join(self) -> Imported:
        first, *others = sorted(self._branches, key=lambda each: not each.region.contains(self._defaults))
        main = self._import(first, first.region)
        networks, unused = [main.network], main.unused_weights
        for branch in others:
            place = _at(branch.line or first.line)
            if result_structure(branch.program) != result_structure(first.program):
                raise ModelError(f"the model branches on a size{place}, and the results then differ in kind")
            imported = self._import(branch, branch.region, main.output_orders)
            if _ranks(imported.network) != _ranks(main.network):
                raise ModelError(
                    f"the model branches on a size{place}, and the results then differ in rank or type"
                )
            networks.append(imported.network)
            unused &= imported.unused_weights
        return replace(main, network=branches(networks), unused_weights=unused)

    def _follow(self, fork: Fork, trace: Trace) -> Sequence[Fork]:
        """Notes what the model does in the trace, and returns the ways that it did not go."""
        if isinstance(trace.program, ModelError):
            self._check_fails(trace, fork.region)
            return self._review(trace, fork.region).forks
        rehearse(self._subject.module, trace.examples)
        if (forks := self._widen_first(fork, trace)) is not None:
            return forks
        try:
            program = decomposed(trace.program)
        except ModelError as error:
            raise _only_when_symbolic(error, fork.region) from error
        review = self._review(trace, fork.region)
        self._widest = self._widest if fork.region.conditions else trace
        self._add(_Branch(program, trace.symbols, review.region, fork.line))
        return review.forks

    def _review(self, trace: Trace, region: Region) -> Review:
        trace.symbols.finish()
        review = trace.symbols.review(region)
        self._line = review.line or self._line
        return review

    def _check_fails(self, trace: Trace, region: Region) -> None:
        """Raises, unless it is the model itself that fails at these sizes."""
        if isinstance(error := trace.program, ModelError):
            if isinstance(error.__cause__, GuardOnDataDependentSymNode | ModelError):
                raise error
            try:
                export(self._subject.module, trace.examples)
            except ModelError:
                return
            raise _only_when_symbolic(error, region) from error

    def _widen_first(self, fork: Fork, trace: Trace) -> Sequence[Fork] | None:
        """Spares the decomposition of a trace that has the first one's ops. None if it has others."""
        if (
            not (first := self._widest)
            or isinstance(first.program, ModelError)
            or isinstance(trace.program, ModelError)
        ):
            return None
        dimensions = fork.region.narrowed().dimensions
        first.symbols.bind(dimensions)
        if not are_same_programs(first.program, trace.program):
            return None
        review = trace.symbols.review(fork.region)
        trace.symbols.bind(dimensions)
        if (ops := first.symbols.review(review.region, ops_alone=True)).forks:
            return None
        self._branches[0] = replace(self._branches[0], region=self._branches[0].region.union(ops.region))
        return review.forks

    def _add(self, new: _Branch) -> None:
        if not self._merge(new) and new.region.positive().some_sizes():
            self._branches.append(new)
        if len(self._branches) > MOST_BRANCHES:
            raise _too_many(new.line)

    def _merge(self, new: _Branch) -> bool:
        """Widens a branch that gives the same network at the new one's sizes, if there is one."""
        own = self._outline(new, new.region) if self._branches else None
        for index, branch in enumerate(self._branches):
            if own and own == self._outline(branch, new.region):
                self._branches[index] = replace(branch, region=branch.region.union(new.region))
                return True
        return False

    def _outline(self, branch: _Branch, region: Region) -> object:
        try:
            network = self._import(branch, region, {}, is_draft=True).network
        except ModelError:
            return None
        return outline_of(network), result_structure(branch.program)

    def _serving(self, sizes: Sizes) -> bool:
        return any(branch.region.contains(sizes) for branch in self._branches)

    def _reach_defaults(self, whole: Region) -> None:
        """No trace has been made at a size of 0, but the example has one. Or else the model fails on it."""
        if zeros := [name for name, size in self._defaults.items() if not size]:
            region = whole.where(*(condition("==", symbol(whole.dimensions[name]), 0) for name in zeros))
            export(self._subject.module, self._subject.examples_at(self._defaults))
            self._follow(Fork(region, None), self._subject.trace(region.narrowed().dimensions))
            if self._serving(self._defaults):
                return
            raise ModelError(
                f"the model does something else{_at(self._line)} where '{zeros[0]}' is 0, and no branch "
                "can be for empty tensors alone; give that dimension an example of at least 1"
            )
        export(self._subject.module, self._subject.examples_at(self._defaults))
        raise ModelError(
            f"no trace of the model serves the example's sizes, for a condition{_at(self._line)}"
        )

    def _import(
        self,
        branch: _Branch,
        region: Region,
        orders: Mapping[str, Order] | None = None,
        *,
        is_draft: bool = False,
    ) -> Imported:
        narrow, subject = region.narrowed(), self._subject
        builder = Builder(narrow.dimensions.values())
        for each in narrow.conditions:
            builder.assume(each)
        branch.symbols.bind(narrow.dimensions)
        return import_program(
            branch.program,
            subject.module,
            subject.examples,
            builder,
            patterns=subject.patterns,
            output_orders=orders,
            takes_empties=is_draft,
        )


def _ranks(network: Network) -> object:
    return [(len(port.shape), port.dtype) for port in network.outputs]


def _at(line: str | None) -> str:
    return f" at {line}" if line else ""


def _only_when_symbolic(error: ModelError, region: Region) -> CannotVaryError:
    return CannotVaryError(region.dimensions, f"with symbolic sizes, {error}")


def _too_many(line: str | None) -> ModelError:
    return ModelError(
        f"the model branches on its sizes in more than {MOST_BRANCHES} ways, as it does{_at(line)}; "
        "choose with torch.where, narrow the ranges, or leave that dimension static"
    )
