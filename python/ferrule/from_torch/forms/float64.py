"""float64 tensors between a model's narrower inputs and results, as in a table of angles times positions.

Arithmetic is on pairs of f32. A function of such a pair is only as accurate as f32, so it may be moved,
scaled and rounded. Adding to it is refused, as that could cancel the digits that it has.

A result gets a scale if it may leave the range of f32 and a later op may bring it back.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.composites import doubles, wide_doubles
from ferrule.composites.doubles import Double
from ferrule.errors import ModelError
from ferrule.from_torch.forms.step import POSITIONS, Step, only_moves
from ferrule.from_torch.ops.table import promoted
from ferrule.from_torch.tensors import element_type
from ferrule.net import DType, Extent, Value
from ferrule.net.shapes import require

# The second f32 of a smaller constant would lose bits, and splitting a larger one would overflow.
_LEAST, _LARGEST = 2.0**-100, 2.0**100
_FUNCTIONS: dict[str, Callable[[Double], Value]] = {
    "sin": doubles.sin,
    "cos": doubles.cos,
    "exp": doubles.exp,
}
_NARROW = doubles.add, doubles.multiply, doubles.divide
_WIDE = wide_doubles.add, wide_doubles.multiply, wide_doubles.divide
_PRODUCTS, _QUOTIENTS, _SUMS = ("mul", "matmul", "mm", "bmm"), ("div", "reciprocal"), ("add", "sub")


@dataclass(frozen=True)
class Rounded:
    """A float64 tensor that is known only to the accuracy of f32: a function's result, or a weight."""

    value: Value
    scale: Value | None = None


def claims(node: fx.Node, operands: Sequence[Any]) -> bool:
    results = pytree.tree_leaves(node.meta.get("val"))
    makes = any(isinstance(x, Tensor) and x.dtype is torch.float64 for x in results)
    return makes or any(isinstance(x, Double | Rounded) for x in operands)


def translate(step: Step) -> Any:
    if step.traced.dtype is not torch.float64:
        return _narrowing(step)
    operands = pytree.tree_leaves(step.operands)
    if any(isinstance(x, Rounded) for x in operands):
        is_harmless = step.only_moves or step.name in ("mul", "div", "neg", "_to_copy")
        require(
            is_harmless and not step.arguments.get("rounding_mode"),
            _needs_more("a weight or on the result of a function"),
        )
        if step.name == "_to_copy":
            return step.operands[0]
        if not step.only_moves and _needs_scale(step):
            y = _arithmetic(step)
            return Rounded(y.high, y.scale) if isinstance(y, Double) else y
        return _on_parts(step, Rounded, "high")
    return _on_parts(step, Double, "high", "low") if step.only_moves else _arithmetic(step)


def _on_parts(step: Step, kind: type[Double | Rounded], *names: str) -> Any:
    """The op, done on each of these parts of its operands, and on their scales if any has one."""
    parts = [*map(operator.attrgetter, names), *[wide_doubles.scale_of] * _has_scales(step)]
    results = [
        step.apply(lambda x, part=part: part(_lift(step, x)), Rounded | Double | Value | Tensor, POSITIONS)  # type: ignore[misc]
        for part in parts
    ]
    return kind(*results) if isinstance(results[0], Value) else list(map(kind, *results))


def _has_scales(step: Step) -> bool:
    operands = pytree.tree_leaves(step.operands, lambda x: isinstance(x, Double))
    return any(isinstance(x, Double | Rounded) and x.scale for x in operands)


def _needs_scale(step: Step) -> bool:
    """Any arithmetic may undo an overflow, but only a product or a quotient shows what has underflowed."""
    constants = (torch.as_tensor(x) for x in step.operands if isinstance(x, Tensor | int | float))
    shrinks = step.name in _PRODUCTS and any((x.abs() <= 1).all() for x in constants)
    undoing = {*_PRODUCTS, *_QUOTIENTS, *(() if shrinks else _SUMS)}
    return (
        _has_scales(step)
        or step.arguments.get("alpha", 1) != 1
        or not undoing.isdisjoint(_later_ops(step.node))
    )


def is_scaled(weight: fx.Node) -> bool:
    """Whether float64 arithmetic could bring a value of it into the range of f32."""
    return claims(weight, ()) and not _later_ops(weight).isdisjoint((*_PRODUCTS, *_QUOTIENTS))


def _later_ops(node: fx.Node) -> set[str]:
    """The float64 ops that read it, also through sums and moves."""
    names, seen, waiting = set[str](), {node}, [node]
    while waiting:
        for user in waiting.pop().users.keys() - seen:
            seen.add(user)
            if claims(user, ()):
                names.add(name := getattr(user.target, "_opname", "getitem"))
                if only_moves(name) or name in (*_SUMS, "getitem", "neg", "_to_copy"):
                    waiting.append(user)
    return names


def _needs_more(operand: str) -> str:
    return f"in float64, it is not supported on {operand}; convert that with float() first"


def nearest(step: Step, x: Any) -> Value:
    return wide_doubles.unscaled(_lift(step, x)).high


def _narrowing(step: Step) -> Any:
    """A cast, or an op that promotes a float64 scalar as it does a Python number."""
    reason = _needs_more("a tensor that depends on the inputs")
    require(step.traced.is_floating_point(), reason)
    if step.name == "_to_copy":
        return promoted(step.net, nearest(step, step.operands[0]), element_type(step.traced.dtype))
    require(step.name == "copy" or torch.Tag.pointwise in step.op.tags, reason)
    narrow = step.apply(lambda x: nearest(step, x), Double | Rounded)
    return step.net.cast(narrow, element_type(step.traced.dtype))


def _lift(step: Step, x: Any) -> Double:
    if isinstance(x, Double):
        return x
    if isinstance(x, Rounded):
        return doubles.of(x.value)._replace(scale=x.scale)
    if isinstance(x, Extent):
        return doubles.of(step.net.size(x))
    if not isinstance(x, Tensor | int | float):
        return doubles.of(step.plain(x))
    exact = torch.as_tensor(x, dtype=torch.float64)
    sizes = exact[exact.isfinite() & (exact != 0)].abs()
    is_in_range = bool(((sizes >= _LEAST) & (sizes <= _LARGEST)).all())
    require(
        is_in_range,
        f"a float64 constant that meets an input must be from {_LEAST:.0e} to {_LARGEST:.0e} in size",
    )
    high = exact.float()
    return Double(step.plain(high), step.plain((exact - high).nan_to_num(0).float()))


def _arithmetic(step: Step) -> Double | Rounded:
    if step.name == "arange" and all(isinstance(each, int | Extent) for each in step.operands[:3]):
        start, _, stride = step.operands[:3]
        return doubles.of(step.net.iota(step.shape, 0, DType.i64) * stride + start)
    x, is_wide = _lift(step, step.operands[0]), _needs_scale(step)
    add, multiply, divide = _WIDE if is_wide else _NARROW
    match step.name, *step.operands[1:]:
        case "_to_copy", *_:
            return x
        case "full_like", fill, *_:
            return _each_part(_lift(step, fill), lambda part: step.net.broadcast(part, step.shape))
        case ("neg",):
            return doubles.negate(x)
        case "add" | "sub", other, alpha:
            y = _lift(step, other) if alpha == 1 else multiply(_lift(step, other), _lift(step, alpha))
            return add(x, y if step.name == "add" else doubles.negate(y))
        case "mul", other:
            return multiply(x, _lift(step, other))
        case "matmul" | "mm" | "bmm", other if x.high.rank > 1 and x.high.shape[-1] == 1:
            y = _lift(step, other)  # An outer product sums nothing.
            return _each_part(multiply(x, y), lambda part: step.net.reshape(part, step.shape))
        case "div", other:
            return divide(x, _lift(step, other))
        case ("reciprocal",):
            return divide(_lift(step, 1), x)
        case "pow", exponent if isinstance(base := step.operands[0], int | float) and 0 < base != 1:
            y = wide_doubles.unscaled(_lift(step, exponent))
            return _function("exp", doubles.multiply(y, _lift(step, math.log(base))), is_wide)
        case (name,) if name in _FUNCTIONS:
            return _function(name, wide_doubles.unscaled(x), is_wide)
    raise ModelError(_needs_more("a tensor that depends on the inputs"))


def _function(name: str, x: Double, is_wide: bool) -> Rounded:
    return Rounded(*wide_doubles.exp(x)) if is_wide and name == "exp" else Rounded(_FUNCTIONS[name](x))


def _each_part(x: Double, change: Callable[[Value], Value]) -> Double:
    return Double(*(change(part) for part in x if part))
