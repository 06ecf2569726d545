"""Arithmetic, comparisons and logic, with PyTorch's type promotion."""

from typing import Any

import torch
from torch import fx

from ferrule.composites.powers import to_known_power, to_power
from ferrule.from_torch.ops.table import Call, Number, Operand, translates
from ferrule.from_torch.symbolic.expressions import Real
from ferrule.from_torch.tensors import element_type
from ferrule.net import DType, Extent, Value
from ferrule.net.shapes import require

_ON_CONDITIONS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_LOGIC = ("and", "or", "xor")
_SHIFTS = ("Tensor", "Tensor_Scalar", "Scalar_Tensor")
_ON_NUMBERS = ("Tensor", "Scalar", "Scalar_Tensor")


def _loses_precision(operand: Operand, dtype: DType) -> bool:
    if isinstance(operand, Value):
        return operand.dtype is DType.f32
    return isinstance(operand, Extent | Real) or float(dtype.convert(operand)) != operand


def combine(call: Call, op: str, a: Operand, b: Operand) -> Value:
    """PyTorch keeps a scalar in f32 beside a 16-bit tensor, and rounds only the result."""
    dtype = call.dtype
    if dtype is DType.i1:
        op = _ON_CONDITIONS.get(op, op)
    elif dtype.is_float and (_loses_precision(a, dtype) or _loses_precision(b, dtype)):
        dtype = DType.f32
    result = call.net.binary(op, call.promote(a, dtype), call.promote(b, dtype))
    return call.net.cast(result, call.dtype, relaxed=True)


def scaled(call: Call, x: Operand, factor: Number) -> Operand:
    if factor == 1:
        return x
    if isinstance(x, int | float) and isinstance(factor, int | float):
        return x * factor
    return combine(call, "mul", x, factor)


@translates("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")
def _add(call: Call, a: Operand, b: Operand, alpha: Number) -> Value:
    b = scaled(call, b, alpha)
    # The position of one token, `arange(1) + start`, needs no launch.
    if call.name == "add" and call.dtype.is_integer:
        for x, other in (a, b), (b, a):
            if isinstance(other, Value) and other in call.known and not call.known[other].any():
                return call.net.broadcast(call.promote(x), call.shape)
    return combine(call, call.name, a, b)


@translates("mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar", "maximum", "minimum")
@translates("copysign.Tensor", "copysign.Scalar")
def _binary(call: Call, a: Operand, b: Operand) -> Value:
    return combine(call, call.name.removesuffix("imum"), a, b)


@translates("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def _pow(call: Call, base: Operand, exponent: Operand) -> Value:
    is_logic = isinstance(exponent, bool) and isinstance(base, Value) and base.dtype is DType.i1
    require(not is_logic, "a bool to the power of a bool is traced with the wrong element type")
    x = call.promote(base)
    if x.dtype.is_integer:
        if base == 2:
            return call.net.shl(1, call.promote(exponent))
        if isinstance(exponent, Value | Extent):
            return to_power(x, call.promote(exponent))
        require(exponent >= 0, "an integer has no negative powers")
        return to_known_power(x, int(exponent))
    match exponent:
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return call.net.sqrt(x)
        case -0.5:
            return call.net.rsqrt(x)
    return combine(call, "pow", base, exponent)


@translates("clamp", "clamp.Tensor", "hardtanh")
def _clamp(call: Call, x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = call.promote(x)
    if x.dtype.is_float and isinstance(low, (int, float)) and isinstance(high, (int, float)) and low <= high:
        return call.net.clamp(x, min=low, max=high)
    if low is not None:
        x = call.net.max(x, call.promote(low))
    return x if high is None else call.net.min(x, call.promote(high))


@translates(*(f"{name}.{overload}" for name in _COMPARISONS for overload in ("Tensor", "Scalar")))
def _compare(call: Call, a: Operand, b: Operand) -> Value:
    traced: Any = fx.map_arg(call.node.args, lambda node: node.meta["val"])
    common = element_type(torch.result_type(*traced))
    dtype = DType.f32 if common is DType.i1 else common
    return call.net.compare(call.name, call.promote(a, dtype), call.promote(b, dtype))


@translates("where.self")
def _where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    return call.net.select(condition, call.promote(a), call.promote(b))


@translates(*(f"logical_{name}" for name in _LOGIC))
@translates(*(f"bitwise_{name}.{overload}" for name in _LOGIC for overload in _ON_NUMBERS))
def _logic(call: Call, a: Operand, b: Operand) -> Value:
    return call.net.binary(call.name.partition("_")[2], call.promote(a), call.promote(b))


@translates("logical_not", "bitwise_not")
def _not(call: Call, x: Value) -> Value:
    return ~call.promote(x)


@translates("__lshift__.Tensor", "__lshift__.Scalar", "__rshift__.Tensor", "__rshift__.Scalar")
@translates(*(f"bitwise_{side}_shift.{overload}" for side in ("left", "right") for overload in _SHIFTS))
def _shift(call: Call, x: Operand, count: Operand) -> Value:
    is_left = call.name in ("__lshift__", "bitwise_left_shift")
    return call.net.binary("shl" if is_left else "shr", call.promote(x), call.promote(count))


@translates("isnan")
def _isnan(call: Call, x: Value) -> Value:
    return call.net.compare("ne", call.widen(x), call.widen(x))


@translates("isinf")
def _isinf(call: Call, x: Value) -> Value:
    return call.net.compare("eq", call.net.abs(call.widen(x)), float("inf"))
