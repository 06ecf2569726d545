"""Finds integers that are known only at run time, but differ by a constant, as `i` and `i + 2` do."""

from typing import TypeAlias

from ferrule.from_onnx.node import Node
from ferrule.from_onnx.symbolic import Symbolic
from ferrule.net import DType, Size, Value
from ferrule.net.extent import maximum, minimum

# The factor of each term of a sum. A term is one element of a value, or None for the number 1.
_Sum: TypeAlias = dict[tuple[Value, int] | None, Size]

_KEEP_ORDER = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
# Beyond this many ops, a value counts as a term of its own.
_DEEPEST = 12


def constant_of(n: Node, index: int, place: int) -> Size | None:
    """An element of an input, if it is a constant, as it may be in a concat of values and constants."""
    return _constant(_element(n, index, place))


def constant_difference(n: Node, minuend: int, subtrahend: int, place: int) -> Size | None:
    """The difference between two inputs at one element, if it is the same whatever the data."""
    return _constant(_added(_element(n, minuend, place), _element(n, subtrahend, place), -1))


def bounds_of(n: Node, index: int, place: int) -> tuple[Size, Size] | None:
    """The least and the most that an element of an input can be, if only the counters of loops move it."""
    total = _element(n, index, place)
    base, counts = total.get(None, 0), n.overruns.counts
    factors = {term[0]: factor for term, factor in total.items() if term and factor != 0}
    if not factors.keys() <= counts.keys():
        return None
    reaches = [factor * (counts[counter] - 1) for counter, factor in factors.items()]
    return base + sum(minimum(each, 0) for each in reaches), base + sum(maximum(each, 0) for each in reaches)


def _constant(total: _Sum) -> Size | None:
    return None if any(factor != 0 for term, factor in total.items() if term) else total.get(None, 0)


def _added(first: _Sum, second: _Sum, factor: Size) -> _Sum:
    return {term: first.get(term, 0) + factor * second.get(term, 0) for term in first.keys() | second.keys()}


def _element(n: Node, index: int, place: int, depth: int = 0) -> _Sum:
    x = n.tensor(index)
    place = place if x.size != 1 else 0
    if isinstance(x, Symbolic):
        return {None: n.sizes(index)[place]}
    if not isinstance(x, Value):
        return {None: int(x.flat[place])}
    maker = n.maker(index) if depth < _DEEPEST else None
    found = _result(maker, x, place, depth + 1) if maker else None
    return {(x, place): 1} if found is None else found


def _result(n: Node, y: Value, place: int, depth: int) -> _Sum | None:
    """An element of the node's result `y`, in terms of its inputs."""
    if n.op in _KEEP_ORDER or (n.op == "Cast" and (n.value(0).dtype, y.dtype) == (DType.i32, DType.i64)):
        return _element(n, 0, place, depth)
    if n.op == "Concat" and y.rank == 1:
        for index in range(n.input_count):
            if place < n.tensor(index).size:
                return _element(n, index, place, depth)
            place -= int(n.tensor(index).size)
    if n.op in ("Add", "Mul", "Sub") and all(n.tensor(i).size in (1, y.size) for i in (0, 1)):
        first, second = (_element(n, index, place, depth) for index in (0, 1))
        if n.op != "Mul":
            return _added(first, second, 1 if n.op == "Add" else -1)
        for total, other in (first, second), (second, first):
            if (factor := _constant(other)) is not None:
                return _added({}, total, factor)
    return None
