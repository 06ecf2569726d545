"""Writes a polynomial in the notation of `net.dims`."""

import re
from typing import NamedTuple

from ferrule.dimensions import Dimension
from ferrule.net.extent.polynomial import Atom, Operation, Polynomial

PLAIN_NAME = r"[A-Za-z_][A-Za-z0-9_.]*"

_COMPARISON, _SUM, _PRODUCT, _PRIMARY = range(4)


class _Text(NamedTuple):
    text: str
    precedence: int

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


# A coefficient, and the factors that it multiplies.
_Summand = tuple[int, list[_Text]]


def to_text(x: Polynomial) -> str:
    return _polynomial(x).text


def _polynomial(x: Polynomial) -> _Text:
    return _sum(_summands(x))


def _summands(x: Polynomial) -> list[_Summand]:
    """The canonical form has `a - c * (a // c)` for `a % c`, which is put back where it is shorter."""
    for term in x.terms:
        match term:
            case ((Operation("//", left, right) as quotient,), scale) if right.number:
                times = -scale // right.number
                rest = x - (left - Polynomial.of(quotient) * right).scaled(times)
                if scale % right.number == 0 and len(rest.terms) < len(x.terms) - 1:
                    return [(times, [_infix("%", left, right)]), *_summands(rest)]
    return [(coefficient, list(map(_atom, monomial))) for monomial, coefficient in x.terms]


def _sum(summands: list[_Summand]) -> _Text:
    if not summands:
        return _Text("0", _PRIMARY)
    (scale, factors), *others = sorted(summands, key=lambda summand: summand[0] < 0)
    first = _product(abs(scale), factors)
    if scale < 0:
        first = _Text(f"-{first.within(_PRIMARY)}", _SUM)
    tail = "".join(f" {'-' if c < 0 else '+'} {_product(abs(c), f).within(_PRODUCT)}" for c, f in others)
    return _Text(first.within(_SUM) + tail, _SUM) if others else first


def _product(scale: int, factors: list[_Text]) -> _Text:
    if scale != 1 or not factors:
        factors = [_Text(str(scale), _PRIMARY), *factors]
    if len(factors) == 1:
        return factors[0]
    return _Text(" * ".join(factor.within(_PRIMARY) for factor in factors), _PRODUCT)


def _atom(atom: Atom) -> _Text:
    if isinstance(atom, Dimension):
        is_plain = re.fullmatch(PLAIN_NAME, atom.name) and atom.name not in ("min", "max")
        return _Text(atom.name if is_plain else f"`{atom.name}`", _PRIMARY)
    if atom.operator == "//":
        return _infix("//", atom.left, atom.right)
    if atom.operator in ("min", "max"):
        return _Text(f"{atom.operator}({to_text(atom.left)}, {to_text(atom.right)})", _PRIMARY)
    return _comparison(atom.operator, _summands(atom.left - atom.right))


def _infix(operator: str, left: Polynomial, right: Polynomial) -> _Text:
    a, b = _polynomial(left).within(_PRODUCT), _polynomial(right).within(_PRIMARY)
    return _Text(f"{a} {operator} {b}", _PRODUCT)


def _comparison(operator: str, difference: list[_Summand]) -> _Text:
    """What is subtracted goes to the other side, and a lone number to the right."""
    left = [(scale, factors) for scale, factors in difference if scale > 0]
    right = [(-scale, factors) for scale, factors in difference if scale < 0]
    if not any(factors for _, factors in left):
        left, right, operator = right, left, operator.replace(">", "<")
    return _Text(f"{_sum(left).within(_SUM)} {operator} {_sum(right).within(_SUM)}", _COMPARISON)
