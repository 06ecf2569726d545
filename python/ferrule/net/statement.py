"""The ops of a function as lines of text, and which of them are needed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ferrule.net import syntax
from ferrule.net.dtype import Array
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
    # The encoded elements, if it is a constant.
    data: Array | None = None

    @property
    def op(self) -> str:
        return self.text.partition(" ")[0]

    def with_names(self, operands: Sequence[str]) -> str:
        """The text, with these names for the operands."""
        renamed = dict(zip((value.name for value in self.operands), operands, strict=True))
        return re.sub(r"%\d+", lambda found: renamed[found[0]], self.text) if renamed else self.text


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def dims_attribute(value: Value) -> str:
    return f"net.dims = [{', '.join(map(syntax.string, value.dims))}]"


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


def lines(statements: Sequence[Statement]) -> list[str]:
    """Their text, indented."""
    return [f"  {line}" for statement in statements for line in _lines(statement)]


def _lines(statement: Statement) -> list[str]:
    head = f"{names(statement.results)} = {_with_dims(statement)}"
    location = f" loc({syntax.string(statement.location)})" if statement.location else ""
    if (region := statement.region) is None:
        return [head + location]
    arguments = ", ".join(f"{value.name}: {value.type}" for value in region.arguments)
    return [
        f"{head} {{",
        f"^bb0({arguments}):",
        *lines(region.statements),
        f"  net.yield {names(region.yielded)} : {types(region.yielded)}",
        f"}}{location}",
    ]


def _with_dims(statement: Statement) -> str:
    if statement.region or not statement.results[0].dims:
        return statement.text
    before, separator, after = (
        statement.text.partition(" ") if statement.op == "net.constant" else statement.text.rpartition(" : ")
    )
    return f"{before} {{{dims_attribute(statement.results[0])}}}{separator}{after}"
