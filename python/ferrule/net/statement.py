"""The ops of a function as lines of text, and which of them are needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ferrule.net import syntax
from ferrule.net.value import Value


@dataclass(frozen=True)
class Region:
    arguments: Sequence[Value]
    statements: Sequence[Statement]
    yielded: Sequence[Value]


@dataclass(frozen=True)
class Statement:
    results: Sequence[Value]
    text: str
    operands: Sequence[Value]
    location: str
    region: Region | None = None


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def live_lines(statements: Sequence[Statement], live: set[Value]) -> list[str]:
    """The indented text of the statements that `live` depends on. Their operands are added to it."""
    backwards: list[str] = []
    for statement in reversed(statements):
        if not live.isdisjoint(statement.results):
            live.update(statement.operands)
            backwards += reversed(_lines(statement, live))
    return [f"  {line}" for line in reversed(backwards)]


def _lines(statement: Statement, live: set[Value]) -> list[str]:
    head = f"{names(statement.results)} = {statement.text}"
    location = f" loc({syntax.string(statement.location)})" if statement.location else ""
    if (region := statement.region) is None:
        return [head + location]
    live.update(region.yielded)
    arguments = ", ".join(f"{value.name}: {value.type}" for value in region.arguments)
    return [
        f"{head} {{",
        f"^bb0({arguments}):",
        *live_lines(region.statements, live),
        f"  net.yield {names(region.yielded)} : {types(region.yielded)}",
        f"}}{location}",
    ]
