"""Reads the notation of `net.dims`. Names aside it is a part of Python's, whose parser does the work."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ferrule.dimensions import Dimension
from ferrule.errors import ModelError
from ferrule.net.extent.printing import PLAIN_NAME
from ferrule.net.extent.size import Size, condition, maximum, minimum, symbol

# From the size of each dimension to the value of an expression.
Formula = Callable[[Mapping[str, Size]], Size]
_Binary = Callable[[Size, Size], Size]

_NAME = re.compile(rf"`([^`]*)`|\b(?!(?:min|max)\s*\()({PLAIN_NAME})")
_FUNCTIONS: Mapping[str, _Binary] = {"min": minimum, "max": maximum}
_OPERATORS: Mapping[type, _Binary] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: 0 if b == 0 else a // b,
    ast.Mod: lambda a, b: a if b == 0 else a % b,
    ast.Eq: functools.partial(condition, "=="),
    ast.NotEq: functools.partial(condition, "!="),
    ast.Lt: functools.partial(condition, "<"),
    ast.LtE: functools.partial(condition, "<="),
    ast.Gt: functools.partial(condition, ">"),
    ast.GtE: functools.partial(condition, ">="),
}


def parse(text: str, dimensions: Iterable[Dimension] | Mapping[str, Dimension]) -> Size:
    listed = dimensions.values() if isinstance(dimensions, Mapping) else dimensions
    symbols = {dimension.name: symbol(dimension) for dimension in listed}
    return formula(text, symbols)(symbols)


def formula(text: str, names: Collection[str]) -> Formula:
    """It computes just what is written, so on numbers it is fast and agrees with the compiler."""
    if text in names:
        return operator.itemgetter(text)
    used: list[str] = []

    def placeholder(match: re.Match[str]) -> str:
        used.append(match[2] or match[1])
        if used[-1] not in names:
            raise ModelError(f"'{text}' uses '{used[-1]}', which is not a dimension")
        return f"_{len(used) - 1}"

    try:
        return _formula(ast.parse(_NAME.sub(placeholder, text).strip(), mode="eval").body, used)
    except SyntaxError:
        raise ModelError(f"'{text}' is not an expression of dimensions") from None


def _formula(node: ast.expr, names: Sequence[str]) -> Formula:
    match node:
        case ast.Constant(int(number)):
            return lambda _: number
        case ast.Name(placeholder) if placeholder.startswith("_"):
            return operator.itemgetter(names[int(placeholder[1:])])
        case ast.UnaryOp(ast.USub(), right):
            return _formula(ast.BinOp(ast.Constant(0), ast.Sub(), right), names)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
            apply = _OPERATORS[type(sign)]
        case ast.Call(ast.Name(function), [left, right], []) if function in _FUNCTIONS:
            apply = _FUNCTIONS[function]
        case _:
            raise SyntaxError
    a, b = _formula(left, names), _formula(right, names)
    return lambda sizes: apply(a(sizes), b(sizes))
