"""The canonical form of an extent: a polynomial with integer coefficients, over atoms.

An atom is a dimension, or an operation that a polynomial cannot express.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ferrule.dimensions import Dimension

Operator: TypeAlias = Literal["//", "min", "max", "==", "!=", ">="]


@dataclass(frozen=True)
class Operation:
    operator: Operator
    left: Polynomial
    right: Polynomial


Atom: TypeAlias = Dimension | Operation
# A product of atoms, in order. The empty one is 1.
Monomial: TypeAlias = tuple[Atom, ...]
Term: TypeAlias = tuple[Monomial, int]


@dataclass(frozen=True)
class Polynomial:
    # From the highest degree down. No coefficient is 0.
    terms: tuple[Term, ...]

    @staticmethod
    def sum(terms: Iterable[Term]) -> Polynomial:
        merged = Counter[Monomial]()
        for monomial, coefficient in terms:
            merged[tuple(sorted(monomial, key=_atom_order))] += coefficient
        return Polynomial(tuple(sorted((term for term in merged.items() if term[1]), key=_term_order)))

    @staticmethod
    def of(x: int | Atom) -> Polynomial:
        return Polynomial.sum([((), x) if isinstance(x, int) else ((x,), 1)])

    @property
    def number(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if self.terms and self.terms[0][0] else sum(value for _, value in self.terms)

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than that."""
        match self.terms:
            case [((atom,), 1)]:
                return atom
        return None

    @functools.cached_property
    def dimensions(self) -> frozenset[Dimension]:
        atoms = (atom for monomial, _ in self.terms for atom in monomial)
        return frozenset().union(
            *({a} if isinstance(a, Dimension) else a.left.dimensions | a.right.dimensions for a in atoms)
        )

    @functools.cached_property
    def order(self) -> tuple[object, ...]:
        """A key to sort by."""
        return tuple((*_term_order(term), term[1]) for term in self.terms)

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum(self.terms + other.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other.scaled(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum((a + b, m * n) for a, m in self.terms for b, n in other.terms)

    def scaled(self, factor: int) -> Polynomial:
        return Polynomial.sum((monomial, coefficient * factor) for monomial, coefficient in self.terms)

    def without_common_factor(self) -> Polynomial:
        return self // _common_factor(self.terms)

    def __floordiv__(self, divisor: Polynomial) -> Polynomial:
        """A factor that both have cancels, although it may be 0: that is what a reshape's -1 needs."""
        if (number := divisor.number) is not None:
            return self._over(number) if number else ZERO
        if (quotient := self._exactly_over(divisor)) is not None:
            return quotient
        shared = _common_factor(self.terms + divisor.terms)
        left, right = self._exactly_over(shared) or self, divisor._exactly_over(shared) or divisor
        return left // right if right.number else Polynomial.of(Operation("//", left, right))

    def _over(self, divisor: int) -> Polynomial:
        """What stays under the division is in lowest terms, with coefficients from 0 up to the divisor."""
        if divisor < 0:
            return self.scaled(-1)._over(-divisor)
        whole = Polynomial.sum((monomial, coefficient // divisor) for monomial, coefficient in self.terms)
        rest = self - whole.scaled(divisor)
        if rest.number is not None:
            return whole
        shared = math.gcd(divisor, *(coefficient for monomial, coefficient in rest.terms if monomial))
        rest, divisor = Polynomial.sum((m, c // shared) for m, c in rest.terms), divisor // shared
        for term in rest.terms:
            match term:
                case ((Operation("//", inner, by),), 1) if by.number:
                    merged = inner + (rest - Polynomial((term,))) * by
                    return whole + merged._over(divisor * by.number)
        return whole + Polynomial.of(Operation("//", rest, Polynomial.of(divisor)))

    def _exactly_over(self, divisor: Polynomial) -> Polynomial | None:
        """Long division, if it leaves no remainder."""
        (leading, scale), quotient, rest = divisor.terms[0], ZERO, self
        while rest.terms:
            monomial, coefficient = rest.terms[0]
            if coefficient % scale or not Counter(leading) <= Counter(monomial):
                return None
            atoms = tuple((Counter(monomial) - Counter(leading)).elements())
            step = Polynomial.sum([(atoms, coefficient // scale)])
            quotient, rest = quotient + step, rest - step * divisor
        return quotient


ZERO = Polynomial(())


def _common_factor(terms: tuple[Term, ...]) -> Polynomial:
    atoms = functools.reduce(Counter.__and__, (Counter(monomial) for monomial, _ in terms))
    return Polynomial.sum([(tuple(atoms.elements()), math.gcd(*(coefficient for _, coefficient in terms)))])


def _atom_order(atom: Atom) -> tuple[object, ...]:
    if isinstance(atom, Dimension):
        return "", atom.name
    return atom.operator, atom.left.order, atom.right.order


def _term_order(term: Term) -> tuple[int, tuple[object, ...]]:
    """By degree and then by atoms. Long division needs an order that multiplication keeps, as this one."""
    return -len(term[0]), tuple(map(_atom_order, term[0]))
