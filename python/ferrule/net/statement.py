"""The ops of a function as data, and which of them are needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule.net.attributes import Attribute
from ferrule.net.dtype import Array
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
    region: Region | None = None
    # Whether the op's definition gives its operand and its result one type, as for an activation.
    is_unary: bool = False
    # The encoded elements, if it is a constant or a weight that stands for one.
    data: Array | None = None


@dataclass(frozen=True)
class Signature:
    """What a function declares about the arguments and the results of its body."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    # The states that the results after the outputs update.
    updates: Sequence[str]
    # The least and the largest size of each dynamic dimension.
    ranges: Mapping[str, tuple[int, int]]


def live_statements(statements: Sequence[Statement], live: set[Value]) -> list[Statement]:
    """The statements that `live` depends on. Their operands are added to it."""
    backwards = []
    for statement in reversed(statements):
        if not live.isdisjoint(statement.results):
            live.update(statement.operands)
            if region := statement.region:
                live.update(region.yielded)
                region = replace(region, statements=live_statements(region.statements, live))
            backwards.append(replace(statement, region=region) if region else statement)
    return backwards[::-1]
