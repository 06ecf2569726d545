"""The tracer's SymPy expressions, as extents, conditions and floats."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import sympy  # type: ignore[import-untyped, unused-ignore]
import torch

from ferrule.dimensions import Sizes
from ferrule.errors import CannotVaryError, ModelError
from ferrule.net import Builder, DType, Value
from ferrule.net.extent import (
    Dimension,
    Extent,
    Size,
    at,
    bounds,
    ceil_div,
    condition,
    dimensions_of,
    maximum,
    minimum,
    negation,
)
from ferrule.net.extent.solving import evaluate

DEPENDS_ON_DATA = "a shape or a Python number depends on the data"

_COMPARISONS = {"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal}
_COMPARISONS |= {">": np.greater, ">=": np.greater_equal}
_ON_SIZES: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("Mul", "And"), operator.mul),
    **dict.fromkeys(("Max", "Or"), maximum),
    "Add": operator.add,
    "Min": minimum,
}
_ON_FLOATS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min"}
_ON_FLOATS |= {"IntTrueDiv": "div", "FloatTrueDiv": "div", "FloatPow": "pow", "Pow": "pow"}
_ON_ONE_FLOAT = {"Abs": "abs", "FloorToInt": "floor", "CeilToInt": "ceil", "RoundToInt": "round"}
_ON_ONE_FLOAT |= {f"OpaqueUnaryFn_{name}": name for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")}
_IN_NUMPY = {"add": np.add, "mul": np.multiply, "div": np.divide}
_ROUNDINGS = {"TruncToInt": np.trunc, "FloorToInt": np.floor, "CeilToInt": np.ceil, "RoundToInt": np.rint}
_LARGEST_DENOMINATOR = 1 << 16
# Rounding is checked at every combination of sizes, up to this many.
_MOST_CHECKED = 1 << 22


class Meanings:
    """Converts expressions, given the size that each of their symbols stands for."""

    def __init__(self, symbols: Mapping[Any, Size]) -> None:
        self._symbols = set(symbols)
        self._sizes: dict[Any, Size] = dict(symbols)

    def add(self, symbol: Any, size: Size) -> None:
        self._symbols.add(symbol)
        self._sizes[symbol] = size

    def covers(self, expression: Any) -> bool:
        """Whether it follows from sizes alone, and not from the data."""
        return bool(expression.free_symbols <= self._symbols)

    def size(self, expression: Any) -> Size:
        """An integer, or a condition as 0 or 1."""
        if expression not in self._sizes:
            self._sizes[expression] = self._convert(expression)
        return self._sizes[expression]

    def dimensions(self, expression: Any) -> dict[str, Dimension]:
        return dimensions_of(*map(self.size, expression.free_symbols))

    def refusal(self, expression: Any, use: str) -> CannotVaryError:
        named = {symbol: sympy.Symbol(str(self.size(symbol))) for symbol in expression.free_symbols}
        return CannotVaryError(self.dimensions(expression), f"{expression.xreplace(named)} {use}")

    def at(self, expression: Any, sizes: Sizes | None = None) -> bool | int | float:
        """Its value at these sizes, or else at the default ones."""
        sizes = sizes or {name: each.size for name, each in self.dimensions(expression).items()}
        numbers = {each: sympy.Integer(at(self.size(each), sizes)) for each in expression.free_symbols}
        try:
            found = expression.xreplace(numbers)
        except ZeroDivisionError:  # Python would raise there too, so any value will do.
            return 0
        return bool(found) if not found.is_Number else int(found) if found.is_Integer else float(found)

    def _convert(self, expression: Any) -> Size:
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Symbol:
            raise ModelError(DEPENDS_ON_DATA)
        if not self.dimensions(expression):
            return int(self.at(expression))
        if expression.is_Relational:
            if all(part.is_integer for part in parts):
                return condition(expression.rel_op, *map(self.size, parts))
            (a, b), (c, d) = map(self._ratio, parts)
            return self._checked(expression, condition(expression.rel_op, a * d, c * b))
        if kind == "Not":
            return negation(self.size(parts[0]))
        if kind in _ROUNDINGS:
            return self._checked(expression, _rounded(kind, *self._ratio(parts[0])))
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] >= 0:
            return math.prod([self.size(parts[0])] * int(parts[1]))
        if kind == "Abs":
            return maximum(self.size(parts[0]), -self.size(parts[0]))
        if kind == "Piecewise":
            return self._piecewise(parts)
        if kind in _ON_SIZES and all(part.is_Integer or not part.is_number for part in parts):
            return functools.reduce(_ON_SIZES[kind], map(self.size, parts))
        raise self.refusal(expression, "is no expression that an extent can have")

    def _piecewise(self, cases: Sequence[Any]) -> Size:
        (value, holds), otherwise = cases[0], self._piecewise(cases[1:]) if cases[1:] else 0
        return otherwise + self.size(holds) * (self.size(value) - otherwise)

    def _ratio(self, expression: Any) -> tuple[Size, Size]:
        """A numerator and a positive denominator. A float is taken for the fraction that it is nearest to."""
        kind = type(expression).__name__
        if expression.is_number:
            return Fraction(float(expression)).limit_denominator(_LARGEST_DENOMINATOR).as_integer_ratio()
        if expression.is_integer:
            return self.size(expression), 1
        (a, b), *others = map(self._ratio, expression.args)
        if kind != "ToFloat" and _ON_FLOATS.get(kind) not in _IN_NUMPY:
            raise self.refusal(expression, "decides a shape or a branch, but is no ratio of sizes")
        for c, d in others:
            a, b = {"add": (a * d + c * b, b * d), "mul": (a * c, b * d), "div": (a * d, b * c)}[
                _ON_FLOATS[kind]
            ]
        return (-a, -b) if bounds(b)[1] < 0 else (a, b)

    def _checked(self, expression: Any, exact: Size) -> Size:
        """Python computes in doubles, where `int(90 * 0.7)` is 62."""
        ranges = {name: range(d.least, d.most + 1) for name, d in self.dimensions(expression).items()}
        if math.prod(map(len, ranges.values())) <= _MOST_CHECKED:
            sizes = dict(zip(ranges, np.ix_(*ranges.values()), strict=True))
            with np.errstate(all="ignore"):
                found = self._in_doubles(expression, sizes)
            if np.all((found == at_each(exact, sizes)) | ~np.isfinite(found)):
                return exact
        raise self.refusal(expression, "depends on how floats are rounded; compute it with integers")

    def _in_doubles(self, expression: Any, sizes: Mapping[str, Any]) -> Any:
        def operand(part: Any) -> Any:
            if part.is_number:
                return float(part)
            return at_each(self.size(part), sizes) if part.is_integer else self._in_doubles(part, sizes)

        kind, operands = type(expression).__name__, [*map(operand, expression.args)]
        if expression.is_Relational:
            return _COMPARISONS[expression.rel_op](*operands)
        if kind in _ROUNDINGS:
            return _ROUNDINGS[kind](*operands)
        return operands[0] if kind == "ToFloat" else functools.reduce(_IN_NUMPY[_ON_FLOATS[kind]], operands)


@dataclass(frozen=True, eq=False)
class Real:
    """A float that follows from sizes. Like an extent, it refuses to pass for a Python number."""

    expression: Any
    meanings: Meanings

    def value(self, net: Builder) -> Value:
        """In f32."""
        expression, kind = self.expression, type(self.expression).__name__
        if expression.is_number:
            return net.constant(float(expression), DType.f32)
        if expression.is_integer and kind not in _ON_ONE_FLOAT:
            return net.size(self.meanings.size(expression), DType.f32)
        operands = [Real(part, self.meanings).value(net) for part in expression.args]
        if kind == "ToFloat":
            return operands[0]
        if kind in _ON_ONE_FLOAT:
            return net.unary(_ON_ONE_FLOAT[kind], *operands)
        if kind == "OpaqueUnaryFn_log2":
            return net.log(*operands) / math.log(2)
        if kind not in _ON_FLOATS:
            raise self.meanings.refusal(expression, "has no translation")
        return functools.reduce(functools.partial(net.binary, _ON_FLOATS[kind]), operands)

    def _refuse(self, _other: object = None) -> NoReturn:
        raise self.meanings.refusal(self.expression, "is used where a constant is needed")

    __bool__ = __float__ = __int__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse


def expression_of(size: Any) -> Any:
    """A plain number stays as it is."""
    return size.node.expr if isinstance(size, torch.SymInt) else size


def at_each(size: Size, sizes: Mapping[str, Any]) -> Any:
    """Its values, for arrays of sizes that broadcast."""
    return evaluate(size.form, sizes) if isinstance(size, Extent) else size


def _rounded(kind: str, numerator: Size, denominator: Size) -> Size:
    if kind == "RoundToInt":
        twice, nearest = 2 * numerator + denominator, (2 * numerator + denominator) // (2 * denominator)
        return nearest - condition("==", twice % (4 * denominator), 2 * denominator)  # Ties go to even.
    below, above = numerator // denominator, ceil_div(numerator, denominator)
    if kind == "TruncToInt":
        return below + condition("<", numerator, 0) * (above - below)
    return below if kind == "FloorToInt" else above
