"""Bounds on integers that follow from sizes alone, such as positions, which spare checks of indices."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ferrule.net.attributes import Elements
from ferrule.net.dtype import DType
from ferrule.net.extent import Extent, Size, bounds, maximum, minimum
from ferrule.net.statement import Statement
from ferrule.net.value import Value


class Span(NamedTuple):
    least: Size
    most: Size
    # Whether the elements, in row-major order, count up from `least` in steps of 1.
    counts: bool = False


def span_of(statement: Statement, known: Mapping[Value, Span]) -> Span | None:
    """Of its first result, given those of earlier values. There is none where arithmetic may wrap around."""
    dtype = statement.results[0].dtype
    if dtype not in (DType.i32, DType.i64) or (span := _exact_span(statement, known)) is None:
        return None
    limits = np.iinfo(dtype.numpy)
    return span if limits.min <= bounds(span.least)[0] and bounds(span.most)[1] <= limits.max else None


def _exact_span(statement: Statement, known: Mapping[Value, Span]) -> Span | None:
    result = statement.results[0]
    match statement.op, statement.attributes, [known.get(operand) for operand in statement.operands]:
        case "constant", {"value": Elements(stored)}, _:
            return Span(int(stored.min()), int(stored.max()))
        case "size", {"extent": Extent() as extent}, _:
            return Span(extent, extent)
        case "iota", {"axis": int(axis), "from": int(first)}, _:
            return Span(first, first + result.shape[axis] - 1, result.size == result.shape[axis])
        case "cast" | "reshape", _, [span]:
            return span
        case "slice", {"start": tuple(start)}, [Span(least, _, True)] if _is_run_of_line(statement):
            return Span(least + sum(start), least + sum(start) + result.size - 1, counts=True)
        case "broadcast" | "slice" | "transpose", _, [Span(least, most)]:
            return Span(least, most)
        case "add", _, [Span(a, b, counts), Span(c, d)]:
            return Span(a + c, b + d, counts and c == d and result.shape == statement.operands[0].shape)
        case "sub", _, [Span(a, b), Span(c, d)]:
            return Span(a - d, b - c)
        case "gather", _, [Span(least, most), _]:  # An index that is out of range gives 0.
            return Span(minimum(least, 0), maximum(most, 0))
    return None


def _is_run_of_line(sliced: Statement) -> bool:
    return "step" not in sliced.attributes and sum(size != 1 for size in sliced.operands[0].shape) == 1
