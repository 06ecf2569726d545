"""Evaluates polynomials, bounds them, and looks for sizes at which they are not 0."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule.dimensions import Dimension
from ferrule.errors import CannotVaryError
from ferrule.net.extent.polynomial import Atom, Monomial, Operator, Polynomial

Interval = tuple[int, int]
# The sizes under consideration.
Box = Mapping[Dimension, Interval]

# A box of up to this many points is evaluated at all of them at once.
_SMALL_BOX = 1 << 16
# A search gives up after this many boxes, which is a few seconds.
_MOST_BOXES = 1 << 13

# For numbers and for arrays of them.
_OPERATORS: Mapping[Operator, Callable[[Any, Any], Any]] = {
    "//": lambda a, b: a // (b + (b == 0)) * (b != 0),
    "min": lambda a, b: a + (b - a) * (b < a),
    "max": lambda a, b: a + (b - a) * (b > a),
    "==": lambda a, b: 1 * (a == b),
    "!=": lambda a, b: 1 * (a != b),
    ">=": lambda a, b: 1 * (a >= b),
}


def evaluate(x: Polynomial, sizes: Mapping[str, Any]) -> Any:
    """The sizes are numbers, or arrays that broadcast."""

    def of_atom(atom: Atom) -> Any:
        if isinstance(atom, Dimension):
            return sizes[atom.name]
        return _OPERATORS[atom.operator](evaluate(atom.left, sizes), evaluate(atom.right, sizes))

    return sum(math.prod(map(of_atom, monomial), start=coefficient) for monomial, coefficient in x.terms)


def whole_box(dimensions: Iterable[Dimension]) -> Box:
    return {each: (each.least, each.most) for each in sorted(dimensions, key=lambda each: each.name)}


def interval(x: Polynomial, box: Box) -> Interval:
    """It holds all values, and maybe more.

    Each atom is written as its least value plus an excess, so that terms can cancel, as in `b * n - n`.
    """
    atoms = {atom: _atom_interval(atom, box) for monomial, _ in x.terms for atom in monomial}
    by_excess = Counter[Monomial]()
    for monomial, coefficient in x.terms:
        for choice in itertools.product((False, True), repeat=len(monomial)):
            leasts = (atoms[atom][0] for atom, chosen in zip(monomial, choice, strict=True) if not chosen)
            by_excess[tuple(itertools.compress(monomial, choice))] += math.prod(leasts, start=coefficient)
    base = by_excess.pop((), 0)
    swings = [math.prod((atoms[a][1] - atoms[a][0] for a in m), start=c) for m, c in by_excess.items()]
    return base + sum(s for s in swings if s < 0), base + sum(s for s in swings if s > 0)


def _atom_interval(atom: Atom, box: Box) -> Interval:
    if isinstance(atom, Dimension):
        return box[atom]
    (a, b), (c, d) = interval(atom.left, box), interval(atom.right, box)
    apply = _OPERATORS[atom.operator]
    if atom.operator in ("==", "!="):
        is_decided = b < c or d < a or a == b == c == d
        return (apply(a, c),) * 2 if is_decided else (0, 1)
    # The other operators are monotone in each operand, a division on either side of 0.
    rights = {c, d, *(each for each in (-1, 0, 1) if c < each < d)}
    corners = [apply(left, right) for left in (a, b) for right in rights]
    return min(corners), max(corners)


def tight_interval(x: Polynomial) -> Interval:
    """Over the whole ranges. It is exact if they are small."""
    box = whole_box(x.dimensions)
    if _points(box) > _SMALL_BOX:
        return interval(x, box)
    values = evaluate(x, _grid(box))
    return int(np.min(values)), int(np.max(values))


def solve(conditions: Sequence[Polynomial]) -> dict[str, int] | None:
    """Sizes near the defaults at which no condition is 0, or None if there are none."""
    sizes: dict[str, int] = {}
    for dimensions, group in _independent_groups(conditions):
        if (found := _search(group, whole_box(dimensions))) is None:
            return None
        sizes |= found
    return sizes


def _independent_groups(conditions: Sequence[Polynomial]) -> list[tuple[set[Dimension], list[Polynomial]]]:
    groups: list[tuple[set[Dimension], list[Polynomial]]] = []
    for condition in conditions:
        dimensions, members = set(condition.dimensions), [condition]
        for linked in [group for group in groups if not dimensions.isdisjoint(group[0])]:
            groups.remove(linked)
            dimensions |= linked[0]
            members += linked[1]
        groups.append((dimensions, members))
    return groups


def _search(conditions: Sequence[Polynomial], whole: Box) -> dict[str, int] | None:
    """Halves boxes until intervals rule them out or they are small."""
    boxes: list[Box] = [{each: _narrowed(each, ends, conditions) for each, ends in whole.items()}]
    for _ in range(_MOST_BOXES):
        if not boxes:
            return None
        box = boxes.pop()
        nearest = {each.name: min(max(each.size, least), most) for each, (least, most) in box.items()}
        if all(evaluate(condition, nearest) for condition in conditions):
            return nearest
        if any(interval(condition, box) == (0, 0) for condition in conditions):
            continue
        if _points(box) > _SMALL_BOX:
            boxes += _halves(box)
        elif len(points := _solutions(conditions, box)):
            distances = np.abs(points - [each.size for each in box]).sum(1)
            return dict(zip(nearest, points[distances.argmin()].tolist(), strict=True))
    raise CannotVaryError([each.name for each in whole], "the ranges are too wide to decide a condition")


def _narrowed(dimension: Dimension, ends: Interval, conditions: Sequence[Polynomial]) -> Interval:
    """Without the sizes at either end that the conditions on this dimension alone rule out."""
    own, line = [each for each in conditions if each.dimensions == {dimension}], {dimension: ends}
    if not own or _points(line) > _SMALL_BOX:
        return ends
    sizes = _solutions(own, line)
    return (int(sizes.min()), int(sizes.max())) if sizes.size else (ends[0], ends[0])


def _solutions(conditions: Sequence[Polynomial], box: Box) -> NDArray[np.int64]:
    """A row of sizes for each point of a small box at which all hold."""
    grid = _grid(box)
    holds = np.ones([most - least + 1 for least, most in box.values()], bool)
    for condition in conditions:
        holds &= evaluate(condition, grid) != 0
    return np.argwhere(holds) + np.array([least for least, _ in box.values()], np.int64)


def _halves(box: Box) -> list[Box]:
    """Width is relative, as that is what loosens the interval of a product. The default's half comes last."""
    widest = max(box, key=lambda each: (box[each][1] - box[each][0]) / (box[each][0] + 0.1))
    least, most = box[widest]
    middle = (least + most) // 2
    lower, upper = {**box, widest: (least, middle)}, {**box, widest: (middle + 1, most)}
    return [upper, lower] if widest.size <= middle else [lower, upper]


def _points(box: Box) -> int:
    return math.prod(most - least + 1 for least, most in box.values())


def _grid(box: Box) -> dict[str, Any]:
    axes = np.ix_(*(np.arange(least, most + 1) for least, most in box.values()))
    return {each.name: axis for each, axis in zip(box, axes, strict=True)}
