"""Sizes, which are numbers or expressions of dimensions, and arithmetic and logic on them."""

from __future__ import annotations

import bisect
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, TypeGuard

import numpy as np

from ferrule.dimensions import Dimension, Sizes
from ferrule.errors import CannotVaryError
from ferrule.net.extent import solving
from ferrule.net.extent.polynomial import ZERO, Operation, Operator, Polynomial
from ferrule.net.extent.printing import to_text

_Arithmetic = Callable[[Polynomial, Polynomial], Polynomial]


def _method(apply: _Arithmetic, *, reflected: bool = False) -> Callable[[Extent, Size], Size]:
    def method(self: Extent, other: Any) -> Any:
        if isinstance(other, float | np.floating | np.ndarray | list | tuple):
            self._refuse()
        if not isinstance(other, Extent | int | np.integer):
            return NotImplemented
        a, b = self.form, _form(other)
        return _size(apply(b, a) if reflected else apply(a, b))

    return method


def _quotient(a: Polynomial, b: Polynomial) -> Polynomial:
    quotient = a // b
    least, most = solving.interval(quotient, solving.whole_box(quotient.dimensions))
    return Polynomial.of(least) if least == most else quotient


def _remainder(a: Polynomial, b: Polynomial) -> Polynomial:
    return a - b * _quotient(a, b)


@dataclass(frozen=True, repr=False)
class Extent:
    """An integer that depends on the sizes of dimensions. Arithmetic that cancels them gives an `int`.

    `==` compares canonical forms, so `n != 1` does not say that `n` is never 1: ask `truth` for that.
    Whatever else needs one answer for all sizes, such as `<` or `int`, raises `CannotVaryError` if there is
    none. Code that was written for numbers thus fails, and does not take one size for all.
    """

    form: Polynomial

    __array_ufunc__ = None  # Makes a NumPy scalar on the left use the reflected operators.

    @functools.cached_property
    def text(self) -> str:
        return to_text(self.form)

    @property
    def dimensions(self) -> frozenset[Dimension]:
        return self.form.dimensions

    def __repr__(self) -> str:
        return self.text

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, reflected=True)
    __floordiv__, __rfloordiv__ = _method(_quotient), _method(_quotient, reflected=True)
    __mod__, __rmod__ = _method(_remainder), _method(_remainder, reflected=True)

    def __neg__(self) -> Size:
        return 0 - self

    def __abs__(self) -> Size:
        return maximum(self, -self)

    def __pow__(self, exponent: float) -> Size:
        return product([self] * exponent) if isinstance(exponent, int) and exponent >= 0 else self._refuse()

    def __lt__(self, other: Size) -> bool:
        return self._decide("<", other)

    def __le__(self, other: Size) -> bool:
        return self._decide("<=", other)

    def __gt__(self, other: Size) -> bool:
        return self._decide(">", other)

    def __ge__(self, other: Size) -> bool:
        return self._decide(">=", other)

    def __bool__(self) -> bool:
        return self._decide("!=", 0)

    def _decide(self, comparison: str, other: Size) -> bool:
        if not isinstance(other, Extent | int | np.integer):
            self._refuse()
        if isinstance(answer := condition(comparison, self, other), Extent):
            raise answer.cannot_vary(f"an op depends on whether {answer.text}")
        return bool(answer)

    def cannot_vary(self, reason: str) -> CannotVaryError:
        return CannotVaryError([each.name for each in self.dimensions], reason)

    def _refuse(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise self.cannot_vary(f"an op needs {self.text} as a number")

    def __index__(self) -> int:
        return self._refuse()

    def __int__(self) -> int:
        self._refuse()

    def __float__(self) -> float:
        self._refuse()

    def __format__(self, _specification: str) -> str:
        self._refuse()

    def __truediv__(self, other: Any) -> Any:
        return self._refuse() if isinstance(other, Extent | int | float | np.generic) else NotImplemented

    __rtruediv__ = __array__ = _refuse


Size: TypeAlias = int | Extent

_COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _form(size: Size | np.integer[Any]) -> Polynomial:
    return size.form if isinstance(size, Extent) else Polynomial.of(operator.index(size))


def _size(form: Polynomial) -> Size:
    return Extent(form) if form.number is None else form.number


def _operation(name: Operator, left: Polynomial, right: Polynomial) -> Extent:
    return Extent(Polynomial.of(Operation(name, left, right)))


def symbol(dimension: Dimension) -> Size:
    return dimension.least if dimension.least == dimension.most else Extent(Polynomial.of(dimension))


def is_static(sizes: Sequence[Size]) -> TypeGuard[Sequence[int]]:
    return Extent not in map(type, sizes)


def dimensions_of(*sizes: Size) -> dict[str, Dimension]:
    return {each.name: each for size in sizes if isinstance(size, Extent) for each in size.dimensions}


def at(size: Size, sizes: Sizes) -> int:
    return int(solving.evaluate(size.form, sizes)) if isinstance(size, Extent) else size


def bounds(size: Size) -> tuple[int, int]:
    """No value lies outside them. They are reached, unless the ranges are very wide."""
    return solving.tight_interval(size.form) if isinstance(size, Extent) else (size, size)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def ceil_div(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return (a + b - 1) // b


def minimum(a: Size, b: Size) -> Size:
    return _extreme("min", "<=", a, b)


def maximum(a: Size, b: Size) -> Size:
    return _extreme("max", ">=", a, b)


def _extreme(name: Operator, beats: str, a: Size, b: Size) -> Size:
    if condition(beats, a, b) == 1:
        return a
    if condition(beats, b, a) == 1:
        return b
    return _operation(name, *sorted((_form(a), _form(b)), key=lambda x: (not x.dimensions, x.order)))


def condition(comparison: str, a: Size, b: Size) -> Size:
    """1 where `a` and `b` compare so, and else 0. It is an `int` if that is the same at all sizes."""
    difference = a - b if isinstance(a, Extent) or isinstance(b, Extent) else int(a) - int(b)
    if not isinstance(difference, Extent):
        return int(_COMPARISONS[comparison](difference, 0))
    # Shapes that are equal but written differently mostly differ in one factor, which has fewer dimensions.
    factor = difference.form.without_common_factor()
    if frozenset() < factor.dimensions < difference.dimensions and truth(Extent(factor)) is False:
        return condition(comparison, 0, 0)
    undecided = _against_zero(comparison, difference.form)
    return undecided if (answer := truth(undecided)) is None else int(answer)


def _against_zero(comparison: str, x: Polynomial) -> Extent:
    """In lowest terms, so that conditions which mean the same mostly have one form."""
    if comparison in ("==", "!="):
        factor = math.gcd(*(coefficient for _, coefficient in x.terms)) * (1 if x.terms[0][1] > 0 else -1)
        return _operation("==" if comparison == "==" else "!=", x // Polynomial.of(factor), ZERO)
    margin = x.scaled(1 if comparison[0] == ">" else -1) - Polynomial.of(int(comparison in ("<", ">")))
    factor = math.gcd(*(coefficient for monomial, coefficient in margin.terms if monomial))
    return _operation(">=", margin // Polynomial.of(factor), ZERO)


def equal(a: Size, b: Size) -> Size:
    return 1 if a == b else condition("==", a, b)


def negation(holds: Size) -> Size:
    if not isinstance(holds, Extent):
        return int(not holds)
    match holds.form.atom:
        case Operation("==" | "!=" | ">=" as comparison, x, _):
            return _against_zero({"==": "!=", "!=": "==", ">=": "<"}[comparison], x)
    return _against_zero("==", holds.form)


@functools.lru_cache(maxsize=1 << 12)
def truth(holds: Size) -> bool | None:
    """Whether a condition holds at all sizes or at none. None if it varies, or is too hard to decide."""
    if not isinstance(holds, Extent):
        return bool(holds)
    try:
        if witness([holds]) is None:
            return False
        return True if witness([negation(holds)]) is None else None
    except CannotVaryError:
        return None


def witness(conditions: Iterable[Size]) -> dict[str, int] | None:
    """Sizes of the conditions' dimensions, near their defaults, at which all hold. None if there are none.

    It raises `CannotVaryError` if that is too hard to decide.
    """
    return solving.solve(list(dict.fromkeys(map(_form, conditions))))


def ends_of(dimension: Dimension, conditions: Sequence[Size]) -> tuple[int, int]:
    """Its least and its greatest size among those at which the conditions hold. There must be some."""

    def first_reached(sizes: range, comparison: str) -> int:
        def is_reached(bound: int) -> bool:
            return witness([*conditions, condition(comparison, symbol(dimension), bound)]) is not None

        return sizes[0 if is_reached(sizes[0]) else bisect.bisect_left(sizes, True, key=is_reached)]

    sizes = range(dimension.least, dimension.most + 1)
    return first_reached(sizes, "<="), first_reached(sizes[::-1], ">=")
