"""Exact arithmetic on one element of a shape computation: an integer, a condition or a float."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

from ferrule.net import Extent, Size
from ferrule.net.extent import bounds, condition, maximum, minimum, product

_HIGHEST_POWER = 4
_COMPARISONS = {"Equal": "==", "Greater": ">", "GreaterOrEqual": ">=", "Less": "<", "LessOrEqual": "<="}


class InexactError(Exception):
    """No expression of the sizes is sure to be what the op gives."""


@dataclass(frozen=True)
class Ratio:
    """A float: the quotient, rounded to the tensor's type. The denominator is positive."""

    numerator: Size
    denominator: Size = 1

    @staticmethod
    def reduced(numerator: Size, denominator: Size) -> "Ratio":
        if (whole := numerator // denominator) * denominator == numerator:
            return Ratio(whole)
        if isinstance(numerator, Extent) or isinstance(denominator, Extent):
            return Ratio(numerator, denominator)
        return Ratio(*Fraction(numerator, denominator).as_integer_ratio())

    def fits(self, digits: int) -> bool:
        """Whether rounding it to a float of so many binary digits cannot carry it to or past an integer."""
        parts = (self.numerator, self.denominator)
        return all(abs(end) < 1 << digits for part in parts for end in bounds(part))

    def exact(self) -> "Ratio":
        """Itself, if it was not rounded. That is so if it fits, and is over a power of two."""
        if isinstance(self.denominator, Extent) or self.denominator.bit_count() != 1:
            raise InexactError
        return self

    def floor(self) -> Size:
        return self.numerator // self.denominator

    def ceil(self) -> Size:
        return -(-self.numerator // self.denominator)

    def truncated(self) -> Size:
        return truncating_div(self.numerator, self.denominator)


# A condition is 0 or 1.
Number: TypeAlias = Size | Ratio


def truncating_div(a: Size, b: Size) -> Size:
    if condition("<", b, 0) == 1:
        return -truncating_div(a, -b)
    if condition(">=", b, 0) != 1 or b == 0:
        raise InexactError
    return (a + condition("<", a, 0) * (b - 1)) // b


def select(holds: Size, a: Size, b: Size) -> Size:
    return b + holds * (a - b)


def _power(base: Size, exponent: Size) -> Size:
    if isinstance(exponent, Extent) or not 0 <= exponent <= _HIGHEST_POWER:
        raise InexactError
    return product([base] * exponent)


def _floor_mod(a: Size, b: Size) -> Size:
    if b == 0:
        raise InexactError
    return a % b


def _multiply(a: Ratio, b: Ratio) -> Ratio:
    return Ratio.reduced(a.exact().numerator * b.exact().numerator, a.denominator * b.denominator)


def _divide(a: Ratio, b: Ratio) -> Ratio:
    if condition(">", b.exact().numerator, 0) != 1:
        raise InexactError
    return Ratio.reduced(a.exact().numerator * b.denominator, a.denominator * b.numerator)


def _on_common_denominator(function: Callable[[Size, Size], Size]) -> Callable[[Ratio, Ratio], Ratio]:
    def apply(a: Ratio, b: Ratio) -> Ratio:
        left, right = a.exact().numerator * b.denominator, b.exact().numerator * a.denominator
        return Ratio.reduced(function(left, right), a.denominator * b.denominator)

    return apply


def _compare(comparison: str) -> Callable[[Number, Number], Size]:
    def apply(a: Number, b: Number) -> Size:
        x, y = (each.exact() if isinstance(each, Ratio) else Ratio(each) for each in (a, b))
        return condition(comparison, x.numerator * y.denominator, y.numerator * x.denominator)

    return apply


# By op. Those of two operands are folded over any further ones.
ON_INTEGERS: dict[str, Callable[..., Number]] = {
    **{op: _compare(comparison) for op, comparison in _COMPARISONS.items()},
    "Abs": abs,
    "Add": lambda a, b: a + b,
    "And": minimum,
    "Div": truncating_div,
    "Max": maximum,
    "Min": minimum,
    "Mod": _floor_mod,
    "Mul": lambda a, b: a * b,
    "Neg": lambda a: -a,
    "Not": lambda a: condition("==", a, 0),
    "Or": maximum,
    "Pow": _power,
    "Relu": lambda a: maximum(a, 0),
    "Sign": lambda a: condition(">", a, 0) - condition("<", a, 0),
    "Sub": lambda a, b: a - b,
    "Xor": lambda a, b: condition("!=", a, b),
}
ON_FLOATS: dict[str, Callable[..., Number]] = {
    **{op: _compare(comparison) for op, comparison in _COMPARISONS.items()},
    "Add": _on_common_denominator(lambda a, b: a + b),
    "Ceil": lambda a: Ratio(a.ceil()),
    "Div": _divide,
    "Floor": lambda a: Ratio(a.floor()),
    "Max": _on_common_denominator(maximum),
    "Min": _on_common_denominator(minimum),
    "Mul": _multiply,
    "Neg": lambda a: Ratio(-a.numerator, a.denominator),
    "Sub": _on_common_denominator(lambda a, b: a - b),
}
