"""The ops of a function as data, and which of them are needed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule.dimensions import Dimension, Pattern, Sizes
from ferrule.net.attributes import Attribute
from ferrule.net.extent import Extent, at
from ferrule.net.value import Value


@dataclass(frozen=True)
class Region:
    arguments: Sequence[Value]
    statements: Sequence[Statement]
    yielded: Sequence[Value]


@dataclass(frozen=True)
class Statement:
    # The op's name without its dialect, such as "conv".
    op: str
    operands: Sequence[Value]
    # In the order of the op's clauses.
    attributes: Mapping[str, Attribute]
    results: Sequence[Value]
    location: str
    regions: Sequence[Region] = ()
    # Whether the op's definition gives its operand and its result one type, as for an activation.
    is_unary: bool = False
    # Ops of one number are computed again for a gradient, from what they read, and so are not kept.
    checkpoint: int | None = None


@dataclass(frozen=True)
class Signature:
    """What a function declares about the arguments and the results of its body."""

    inputs: Mapping[str, Pattern]
    outputs: Sequence[str]
    # The states that the results after the outputs update.
    updates: Sequence[str]
    # It serves the sizes in the ranges of its dimensions at which its conditions hold.
    dimensions: Mapping[str, Dimension]
    conditions: Sequence[Extent]
    # The sizes at which its types are written.
    written: Sizes

    def serves(self, sizes: Sizes) -> bool:
        spans = all(dimension.spans(sizes[name]) for name, dimension in self.dimensions.items())
        return spans and all(at(condition, sizes) for condition in self.conditions)


@dataclass(frozen=True)
class Branch:
    """A function of a model."""

    signature: Signature
    body: Region


def values_of(region: Region) -> Iterator[Value]:
    """All that it defines, also in the regions of its statements."""
    yield from region.arguments
    for statement in region.statements:
        yield from statement.results
        for inner in statement.regions:
            yield from values_of(inner)


def is_closed(region: Region) -> bool:
    """Whether it defines all that it uses."""
    return set(values_of(region)).issuperset(_uses_of(region))


def _uses_of(region: Region) -> Iterator[Value]:
    yield from region.yielded
    for statement in region.statements:
        yield from statement.operands
        for inner in statement.regions:
            yield from _uses_of(inner)


def live_statements(statements: Sequence[Statement], live: set[Value]) -> list[Statement]:
    """The statements that `live` depends on. Their operands are added to it."""
    backwards = []
    for statement in reversed(statements):
        if not live.isdisjoint(statement.results):
            live.update(statement.operands)
            live.update(*(region.yielded for region in statement.regions))
            regions = [replace(r, statements=live_statements(r.statements, live)) for r in statement.regions]
            backwards.append(replace(statement, regions=regions) if regions else statement)
    return backwards[::-1]
