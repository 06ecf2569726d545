"""Elementwise ops and activations."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ferrule.composites.division import modulo
from ferrule.composites.powers import to_known_power, to_power
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import FOUR_BITS, Tensor, filled, holder_of, numpy_type
from ferrule.net import Builder, DType, Value, shapes
from ferrule.net.shapes import require

_UNARY = "Abs Ceil Cos Erf Exp Expm1 Floor HardSwish Log1p Mish Neg Reciprocal Round Sigmoid Sin Softplus"
_BINARY = "Add And Div Max Min Mul Or Sub Xor"
_COMPARISONS = {"Greater": "gt", "GreaterOrEqual": "ge", "Less": "lt", "LessOrEqual": "le"}
_HUGE = 1e9  # From here on, x * x + 1 is x * x.


def _unary(n: Node) -> Value:
    return n.b.unary(n.op.lower(), n.value(0))


def _binary(n: Node) -> Value:
    return functools.reduce(functools.partial(n.b.binary, n.op.lower()), n.values())


def _compare(n: Node) -> Value:
    return n.b.compare(_COMPARISONS[n.op], n.value(0), n.value(1))


def _equal(n: Node) -> Value:
    x, y = n.values()
    return ~(x ^ y) if x.dtype is DType.i1 else n.b.compare("eq", x, y)


def _formula(function: Callable[[Builder, Value], Value]) -> Translator:
    """An op of several steps, between which nothing is rounded to 16 bits."""

    def translate(n: Node) -> Value:
        x = n.value(0)
        shapes.floats(n.op, x)
        return n.b.cast(function(n.b, n.b.cast(x, DType.f32)), x.dtype)

    return translate


def _sinh(b: Builder, x: Value) -> Value:
    half = x * 0.5
    return (b.expm1(half) - b.expm1(-half)) * ((b.exp(half) + b.exp(-half)) * 0.5)


def _cosh(b: Builder, x: Value) -> Value:
    root = b.exp(b.abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


def _asinh(b: Builder, x: Value) -> Value:
    a = b.abs(x)
    moderate = b.log1p(a + a * a / (1 + b.sqrt(1 + a * a)))
    return b.sign(x) * b.select(b.compare("gt", a, _HUGE), b.log(a) + math.log(2), moderate)


def _acosh(b: Builder, x: Value) -> Value:
    moderate = b.log1p(x - 1 + b.sqrt(x - 1) * b.sqrt(x + 1))
    return b.select(b.compare("gt", x, _HUGE), b.log(x) + math.log(2), moderate)


def _atan(b: Builder, x: Value) -> Value:
    a = b.abs(x)
    steep = b.compare("gt", a, 1)
    t = b.select(steep, 1 / a, a)
    # The guess is within 0.005. Adding the tangent of its error leaves a third of that error's cube.
    guess = t / (1 + 0.28 * t * t)
    tangent = b.tan(guess)
    angle = guess + (t - tangent) / (1 + t * tangent)
    return b.sign(x) * b.select(steep, math.pi / 2 - angle, angle)


def _relu(n: Node) -> Value:
    x = n.value(0)
    return n.b.relu(x) if x.dtype.is_float else n.b.max(x, 0)


def _sign(n: Node) -> Value:
    x = n.value(0)
    return n.b.sign(x) if x.dtype.is_float else n.b.cast(n.b.min(n.b.max(n.b.promoted(x), -1), 1), x.dtype)


def _gelu(n: Node) -> Value:
    exact = n.choice("approximate", ("none", "tanh")) == "none"
    return n.b.unary("gelu" if exact else "gelu_tanh", n.value(0))


def _celu(n: Node) -> Value:
    b, x, alpha = n.b, n.value(0), n.attribute("alpha")
    require(alpha != 0, "alpha must not be zero")
    wide = b.cast(x, DType.f32)
    return b.cast(b.select(b.compare("gt", wide, 0), wide, b.expm1(wide / alpha) * alpha), x.dtype)


def _hard_sigmoid(n: Node) -> Value:
    x, alpha, beta = n.value(0), n.attribute("alpha"), n.attribute("beta")
    if np.float32(alpha) == np.float32(1 / 6) and beta == 0.5:
        return n.b.hardsigmoid(x)
    return n.b.cast(n.b.clamp(n.b.cast(x, DType.f32) * alpha + beta, min=0, max=1), x.dtype)


def _shrink(n: Node) -> Value:
    """The standard's definition negates the threshold in the input's type, which an unsigned one lacks."""
    b, x, limit, bias = n.b, n.value(0), n.attribute("lambd"), n.attribute("bias")
    wide = b.cast(x, DType.f32) if x.dtype.is_float or x.dtype.is_byte else x
    if wide.dtype.is_integer:
        require(bias.is_integer(), "integers need a whole bias")
        limit = math.floor(limit)
    above = b.select(b.compare("gt", wide, limit), wide - bias, 0)
    return b.cast(b.select(b.compare("lt", wide, -limit), wide + bias, above), x.dtype)


def _prelu(n: Node) -> Value:
    x = n.value(0)
    return n.b.select(n.b.compare("lt", x, 0), x * n.value(1), x)


def _clip(n: Node) -> Value:
    x = n.value(0)
    known = {name: n.known(index) for index, name in ((1, "min"), (2, "max")) if n.has(index)}
    bounds = {name: float(bound.item()) for name, bound in known.items() if bound is not None}
    ordered = bounds.get("min", -math.inf) <= bounds.get("max", math.inf)
    if x.dtype.is_float and known and len(bounds) == len(known) and ordered:
        return n.b.clamp(x, **bounds)
    for index, op in ((1, "max"), (2, "min")):
        if n.has(index):
            x = n.b.binary(op, x, n.b.reshape(n.value(index), ()))
    return x


def _whole_power(n: Node, x: Value, exponent: Value) -> Value:
    known = n.known(1)
    if known is not None and known.size == 1 and known.item() >= 0 and float(known.item()).is_integer():
        return to_known_power(x, int(known.item()))
    require(exponent.dtype is x.dtype, "an integer needs an exponent of its own type, or one natural number")
    return to_power(x, exponent)


def _pow(n: Node) -> Value:
    x, y = n.values()
    if x.dtype.is_integer:
        return n.b.broadcast(_whole_power(n, x, y), shapes.broadcast(x.shape, y.shape))
    common = x.dtype if x.dtype is y.dtype else DType.f32
    exponent = n.known(1)
    if exponent is not None and exponent.size == 1 and common.convert(exponent.item()) == exponent.item():
        y = n.b.constant(np.full(exponent.shape, exponent.item()), common)
    return n.b.cast(n.b.pow(n.b.cast(x, common), n.b.cast(y, common)), x.dtype)


def _mod(n: Node) -> Value:
    b, (x, y) = n.b, n.values()
    if n.flag("fmod"):
        return b.rem(x, y)
    rest = modulo(x, y)
    if not x.dtype.is_float:
        return rest
    zero = b.select(b.compare("lt", y, 0), b.constant(-0.0, x.dtype), 0)
    return b.select(b.compare("eq", rest, 0), zero, rest)


def _bitwise(n: Node) -> Value:
    return n.b.binary(n.op.removeprefix("Bitwise").lower(), n.value(0), n.value(1))


def _bit_shift(n: Node) -> Value:
    is_left = n.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return n.b.binary("shl" if is_left else "shr", n.value(0), n.value(1))


def _sum(n: Node) -> Value:
    return functools.reduce(n.b.add, n.values())


def _is_inf(n: Node) -> Tensor:
    x = n.value(0)
    signs = [sign for sign, name in ((-1, "detect_negative"), (1, "detect_positive")) if n.flag(name)]
    tests = [n.b.compare("eq", x, sign * math.inf) for sign in signs]
    return functools.reduce(n.b.or_, tests) if tests else filled(n.b, x.shape, False)


def _to_four_bits(x: Value, holder: DType) -> Value:
    """An integer keeps its low bits. A float beyond the range is undefined, and gives 0 as in `ml_dtypes`."""
    b = x.builder
    whole = b.cast(x, DType.i32)
    y = ((whole & 15) ^ 8) - 8 if holder is DType.i8 else whole & 15
    is_float = x.dtype.is_float or x.dtype.is_float8
    return b.cast(b.select(b.compare("eq", y, whole), y, 0) if is_float else y, holder)


def _cast(n: Node) -> Tensor:
    n.ignore("round_mode")  # It is for float8e8m0.
    b, code = n.b, n.attribute("to") if n.op == "Cast" else n.code(1)
    dtype, saturates = holder_of(code), n.choice("saturate", (1, 0))
    if dtype.is_float8 and saturates:
        x = n.value(0)
        return b.quantize(x if x.dtype.is_float else b.cast(x, DType.f32), dtype)
    if (known := n.known(0)) is not None:
        return known.astype(numpy_type(code))
    if code in FOUR_BITS:
        return _to_four_bits(n.value(0), dtype)
    # A byte that holds 4 bits must become a new value, which is not taken for 4 bits.
    return b.cast(b.promoted(n.value(0)) if n.code(0) in FOUR_BITS else n.value(0), dtype)


def _dropout(n: Node) -> list[Tensor]:
    n.ignore("seed")
    if n.has(1):
        n.tensor(1)
    if any(n.ints(2)):
        ratio = n.known(1)
        require(ratio is not None and not ratio.any(), "training mode is not supported")
    x = n.value(0)
    return [x, filled(n.b, x.shape, True)]


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys([*_UNARY.split(), "Sqrt", "Tan", "Tanh"], _unary),
    **dict.fromkeys(_BINARY.split(), _binary),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor"), _bitwise),
    "Acos": _formula(lambda b, x: 2 * _atan(b, b.sqrt((1 - x) / (1 + x)))),
    "Acosh": _formula(_acosh),
    "Asin": _formula(lambda b, x: _atan(b, x / b.sqrt((1 - x) * (1 + x)))),
    "Asinh": _formula(_asinh),
    "Atan": _formula(_atan),
    "Atanh": _formula(lambda b, x: (b.log1p(x) - b.log1p(-x)) * 0.5),
    "BitShift": _bit_shift,
    "BitwiseNot": lambda n: ~n.value(0),
    "Cast": _cast,
    "CastLike": _cast,
    "Celu": _celu,
    "Clip": _clip,
    "Cosh": _formula(_cosh),
    "Dropout": _dropout,
    "Elu": lambda n: n.b.elu(n.value(0), alpha=n.attribute("alpha")),
    "Equal": _equal,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "IsInf": _is_inf,
    "IsNaN": lambda n: n.b.compare("ne", n.value(0), n.value(0)),
    "LeakyRelu": lambda n: n.b.leaky_relu(n.value(0), slope=n.attribute("alpha")),
    "Mean": lambda n: _sum(n) / n.input_count,
    "Mod": _mod,
    "Not": lambda n: ~n.value(0),
    "Pow": _pow,
    "PRelu": _prelu,
    "Relu": _relu,
    "Selu": lambda n: n.b.elu(n.value(0), alpha=n.attribute("alpha")) * n.attribute("gamma"),
    "Shrink": _shrink,
    "Sign": _sign,
    "Sinh": _formula(_sinh),
    "Sum": _sum,
    "Where": lambda n: n.b.select(n.value(0), n.value(1), n.value(2)),
}
