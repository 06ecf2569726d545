"""Division with a remainder. A quotient that is rounded down comes from the exact remainder, as in Python."""

from ferrule.from_torch.ops.arithmetic import combine
from ferrule.from_torch.ops.table import Call, Operand, translates
from ferrule.net import DType, Value


def _overshoots(remainder: Value, divisor: Value) -> Value:
    """Whether the quotient that is rounded towards zero lies above the exact one."""
    net = remainder.builder
    return net.compare("ne", remainder, 0) & (net.compare("lt", remainder, 0) ^ net.compare("lt", divisor, 0))


def modulo(a: Value, b: Value) -> Value:
    """It has the divisor's sign."""
    remainder = a.builder.rem(a, b)
    return a.builder.select(_overshoots(remainder, b), remainder + b, remainder)


def floor_of_quotient(a: Value, b: Value) -> Value:
    return _floor_of_floats(a, b) if a.dtype.is_float else _floor_of_integers(a, b)


def _floor_of_integers(a: Value, b: Value) -> Value:
    return a / b - a.builder.cast(_overshoots(a.builder.rem(a, b), b), a.dtype)


def _floor_of_floats(a: Value, b: Value) -> Value:
    net, remainder = a.builder, a.builder.rem(a, b)
    nearly = (a - remainder) / b - net.cast(_overshoots(remainder, b), a.dtype)
    below = net.floor(nearly)
    whole = net.select(net.compare("gt", nearly - below, 0.5), below + 1, below)
    # A zero has the sign of the quotient.
    return net.select(
        net.compare("eq", b, 0), a / b, net.select(net.compare("eq", whole, 0), a / b * 0, whole)
    )


@translates("div.Tensor_mode", "div.Scalar_mode")
def _div(call: Call, a: Operand, b: Operand, rounding: str | None) -> Value:
    net = call.net
    if rounding is None:
        return combine(call, "div", a, b)
    if call.dtype.is_integer:
        a, b = call.promote(a), call.promote(b)
        return _floor_of_integers(a, b) if rounding == "floor" else a / b
    # Beside a 16-bit tensor, PyTorch keeps a single divisor in f32, and rounds only the result.
    is_single = not isinstance(b, Value) or b.size == 1
    a, b = call.widen(call.promote(a)), call.widen(b if is_single else call.promote(b))
    if rounding == "floor":
        return call.promote(_floor_of_floats(a, b))
    quotient = net.cast(a / b, DType.f32 if is_single else call.dtype)
    return call.promote(net.select(net.compare("lt", quotient, 0), net.ceil(quotient), net.floor(quotient)))


@translates("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor", "fmod.Tensor", "fmod.Scalar")
def _remainder(call: Call, a: Operand, b: Operand) -> Value:
    a, b = call.promote(a), call.promote(b)
    return call.net.rem(a, b) if call.name == "fmod" else modulo(a, b)
