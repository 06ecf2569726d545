"""Finds which of the answers that a trace was given restrict the sizes that it serves.

Most questions come from within an op, whose shape function asks about strides, or about a size of 1 in case
it broadcasts. The op itself is in the trace whatever the answer, and translators assume nothing of sizes. So
such an answer matters only if, on its other side, the op fails or gives other shapes than were traced.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from ferrule.dimensions import Sizes
from ferrule.errors import CannotVaryError
from ferrule.from_torch.symbolic.expressions import Meanings
from ferrule.from_torch.symbolic.regions import Region
from ferrule.net.extent import Size, at, bounds, condition, dimensions_of, equal, negation, symbol

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# It stands in for a size that depends on the data.
_ANY_SIZE = 2
_MOST_ANSWERS = 3


@dataclass(frozen=True)
class _Number:
    expression: Any
    kind: type


@dataclass(frozen=True)
class _Type:
    shape: tuple[Any, ...]
    dtype: torch.dtype
    device: torch.device


@dataclass(frozen=True)
class OpCall:
    """An op, with the types of its arguments and results. It has no results if it failed."""

    op: Callable[..., Any]
    structure: pytree.TreeSpec = field(hash=False)
    arguments: tuple[Any, ...]
    results: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, op: Callable[..., Any], args: Any, kwargs: Any) -> "OpCall":
        leaves, structure = pytree.tree_flatten((args, kwargs or {}))
        return cls(op, structure, tuple(map(_outline, leaves)))

    def giving(self, results: list[Any] | None) -> "OpCall":
        return replace(self, results=tuple(map(_outline, pytree.tree_leaves(results)))) if results else self


def _outline(leaf: Any) -> Any:
    """All that the shapes of an op's results may depend on."""
    if isinstance(leaf, SYMBOLIC):
        return _Number(leaf.node.expr, leaf.node.pytype)
    if isinstance(leaf, Tensor):
        return _Type(tuple(map(_outline, leaf.shape)), leaf.dtype, leaf.device)
    return leaf if isinstance(leaf, Hashable) else None


@dataclass(frozen=True)
class Guard:
    """The trace took `expression` to be `answer`: a truth value, or a number that Python insisted on."""

    expression: Any
    answer: bool | float
    line: str | None = field(compare=False)
    within: OpCall | None = None

    def holds(self, meanings: Meanings) -> Size:
        if isinstance(self.answer, bool):
            return meanings.size(self.expression) if self.answer else negation(meanings.size(self.expression))
        if self.expression.is_integer:
            return equal(meanings.size(self.expression), int(self.answer))
        raise self.as_number(meanings)

    def has_few_answers(self, meanings: Meanings) -> bool:
        """Whether each deserves a branch, as the number of pieces from `chunk(2)` does."""
        least, most = bounds(meanings.size(self.expression))
        return most - least < _MOST_ANSWERS

    def as_number(self, meanings: Meanings) -> CannotVaryError:
        place = (f" in {self.within.op}" if self.within else "") + (f" at {self.line}" if self.line else "")
        return CannotVaryError(
            meanings.dimensions(self.expression), f"its size becomes a Python number{place}"
        )


@dataclass(frozen=True)
class Fork:
    """Sizes at which the model may do something else, and the line where it chooses."""

    region: Region
    line: str | None


class Review:
    """Narrows `region` to the sizes that a trace serves, and lists the `forks` that it did not take."""

    def __init__(self, region: Region, meanings: Meanings, traced_at: Sizes) -> None:
        self.region, self._meanings, self._traced_at = region, meanings, traced_at
        self.forks: list[Fork] = []
        # The line of the last guard that narrowed the region.
        self.line: str | None = None
        self._outcomes: dict[Hashable, Any] = {}
        self._other_sides: dict[Size, tuple[list[Sizes], dict[str, Sizes]]] = {}

    def add(self, guard: Guard) -> None:
        if not dimensions_of(holds := guard.holds(self._meanings)):
            return
        positive, zeros = self._other_side(holds)
        verdicts = {self._agrees(guard.within, sizes) for sizes in positive}
        if verdicts == {None}:
            self._narrow(holds, guard)
        elif verdicts - {True}:
            if not guard.has_few_answers(self._meanings):
                raise guard.as_number(self._meanings)
            self.forks.append(Fork(self.region.where(negation(holds)), guard.line))
            self._narrow(holds, guard)
        else:
            # A size of 0 is not worth a trace of its own.
            for name, sizes in zeros.items():
                if not self._agrees(guard.within, sizes):
                    self._narrow(condition(">=", symbol(self.region.dimensions[name]), 1), guard)
            if not guard.within and not self.region.implies(holds):
                self._narrow(holds, guard)

    def _narrow(self, holds: Size, guard: Guard) -> None:
        self.region, self.line = self.region.where(holds), guard.line
        self._other_sides.clear()

    def _other_side(self, holds: Size) -> tuple[list[Sizes], dict[str, Sizes]]:
        """Sizes at which it fails: some without a 0, and one set for each dimension that is 0 alone."""
        if holds not in self._other_sides:
            other, dimensions = self.region.where(negation(holds)), dimensions_of(holds)
            zeros: dict[str, Sizes] = {
                name: sizes
                for name, each in sorted(dimensions.items())
                if not each.least
                and (sizes := other.positive(name).where(equal(symbol(each), 0)).some_sizes())
            }
            self._other_sides[holds] = list(other.positive().spread(sorted(dimensions))), zeros
        return self._other_sides[holds]

    def _agrees(self, call: OpCall | None, sizes: Sizes) -> bool | None:
        """Whether the op gives the shapes that were traced. None if it fails."""
        if call is None or call.results is None or not self._run(call, self._traced_at):
            return False
        return self._run(call, sizes)

    def _run(self, call: OpCall, sizes: Sizes) -> bool | None:
        key = call, *sizes.items()
        if key not in self._outcomes:
            found = self._results(call, tuple(self._at(each, sizes, _ANY_SIZE) for each in call.arguments))
            traced = [self._at(each, sizes, None) for each in call.results or ()]
            self._outcomes[key] = None if found is None else _match(traced, found)
        return self._outcomes[key]  # type: ignore[no-any-return]

    def _at(self, leaf: Any, sizes: Sizes, unknown: int | None) -> Any:
        if isinstance(leaf, _Type):
            return _Type(
                tuple(self._at(each, sizes, unknown) for each in leaf.shape), leaf.dtype, leaf.device
            )
        if not isinstance(leaf, _Number):
            return leaf
        if not self._meanings.covers(leaf.expression):
            return unknown
        if leaf.kind is float:
            return float(self._meanings.at(leaf.expression, sizes))
        return leaf.kind(at(self._meanings.size(leaf.expression), sizes))

    def _results(self, call: OpCall, arguments: tuple[Any, ...]) -> list[Any] | None:
        def operand(leaf: Any) -> Any:
            is_tensor = isinstance(leaf, _Type)
            return torch.empty(leaf.shape, dtype=leaf.dtype, device=leaf.device) if is_tensor else leaf

        # A shape function may raise an error of any type.
        with self._mode, contextlib.suppress(Exception):
            args, kwargs = pytree.tree_unflatten([*map(operand, arguments)], call.structure)
            return [*map(_outline, pytree.tree_leaves(call.op(*args, **kwargs)))]
        return None

    @functools.cached_property
    def _mode(self) -> FakeTensorMode:
        return FakeTensorMode(shape_env=ShapeEnv())


def _match(traced: list[Any], found: list[Any]) -> bool:
    def extents(results: list[Any]) -> Iterator[Any]:
        for each in results:
            yield from (len(each.shape), *each.shape) if isinstance(each, _Type) else [each]

    expected, actual = list(extents(traced)), list(extents(found))
    return len(expected) == len(actual) and all(a in (None, b) for a, b in zip(expected, actual, strict=True))
