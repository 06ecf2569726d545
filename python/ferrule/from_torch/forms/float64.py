"""float64 tensors between a model's narrower inputs and results, as in a table of angles times positions.

Arithmetic is on pairs of f32. A function of such a pair is only as accurate as f32, so it may be moved,
scaled and rounded. Adding to it is refused, as that could cancel the digits that it has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.composites import doubles
from ferrule.composites.doubles import Double
from ferrule.errors import ModelError
from ferrule.from_torch.forms.step import POSITIONS, Step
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


@dataclass(frozen=True)
class Rounded:
    """A float64 tensor that is known only to the accuracy of f32: a function's result, or a weight."""

    value: Value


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
        results = step.apply(lambda x: _nearest(step, x), Rounded | Double | Value | Tensor, POSITIONS)
        return pytree.tree_map_only(Value, Rounded, results)
    if step.only_moves:
        return step.on_parts(Double, lambda x: _lift(step, x))
    return _arithmetic(step)


def _needs_more(operand: str) -> str:
    return f"in float64, it is not supported on {operand}; convert that with float() first"


def _nearest(step: Step, x: Any) -> Value:
    return x.value if isinstance(x, Rounded) else _lift(step, x).high


def _narrowing(step: Step) -> Any:
    """A cast, or an op that promotes a float64 scalar as it does a Python number."""
    reason = _needs_more("a tensor that depends on the inputs")
    require(step.traced.is_floating_point(), reason)
    if step.name == "_to_copy":
        return promoted(step.net, _nearest(step, step.operands[0]), element_type(step.traced.dtype))
    require(step.name == "copy" or torch.Tag.pointwise in step.op.tags, reason)
    narrow = step.apply(lambda x: _nearest(step, x), Double | Rounded)
    return step.net.cast(narrow, element_type(step.traced.dtype))


def _lift(step: Step, x: Any) -> Double:
    if isinstance(x, Double):
        return x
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
    x = _lift(step, step.operands[0])
    match step.name, *step.operands[1:]:
        case "_to_copy", *_:
            return x
        case "full_like", fill, *_:
            return Double(*(step.net.broadcast(part, step.shape) for part in _lift(step, fill)))
        case ("neg",):
            return doubles.negate(x)
        case "add" | "sub", other, alpha:
            y = _lift(step, other) if alpha == 1 else doubles.multiply(_lift(step, other), _lift(step, alpha))
            return doubles.add(x, y if step.name == "add" else doubles.negate(y))
        case "mul", other:
            return doubles.multiply(x, _lift(step, other))
        case "matmul" | "mm" | "bmm", other if x.high.rank > 1 and x.high.shape[-1] == 1:
            y = _lift(step, other)  # An outer product sums nothing.
            return Double(*(step.net.reshape(part, step.shape) for part in doubles.multiply(x, y)))
        case "div", other:
            return doubles.divide(x, _lift(step, other))
        case ("reciprocal",):
            return doubles.divide(_lift(step, 1), x)
        case "pow", exponent if isinstance(base := step.operands[0], int | float) and 0 < base != 1:
            return Rounded(doubles.exp(doubles.multiply(_lift(step, exponent), _lift(step, math.log(base)))))
        case (name,) if name in _FUNCTIONS:
            return Rounded(_FUNCTIONS[name](x))
    raise ModelError(_needs_more("a tensor that depends on the inputs"))
