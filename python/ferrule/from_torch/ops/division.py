"""Division with a rounding mode, and remainders."""

from ferrule.composites.division import floor_of_quotient, modulo, truncated
from ferrule.from_torch.ops.arithmetic import combine
from ferrule.from_torch.ops.table import Call, Operand, translates
from ferrule.net import DType, Value


@translates("div.Tensor_mode", "div.Scalar_mode")
def _div(call: Call, a: Operand, b: Operand, rounding: str | None) -> Value:
    net = call.net
    if rounding is None:
        return combine(call, "div", a, b)
    if call.dtype.is_integer:
        a, b = call.promote(a), call.promote(b)
        return floor_of_quotient(a, b) if rounding == "floor" else a / b
    # Beside a 16-bit tensor, PyTorch keeps a single divisor in f32, and rounds only the result.
    is_single = not isinstance(b, Value) or b.size == 1
    a, b = call.widen(call.promote(a)), call.widen(b if is_single else call.promote(b))
    if rounding == "floor":
        return call.promote(floor_of_quotient(a, b))
    quotient = net.cast(a / b, DType.f32 if is_single else call.dtype)
    return call.promote(truncated(quotient))


@translates("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor", "fmod.Tensor", "fmod.Scalar")
def _remainder(call: Call, a: Operand, b: Operand) -> Value:
    a, b = call.promote(a), call.promote(b)
    return call.net.rem(a, b) if call.name == "fmod" else modulo(a, b)
