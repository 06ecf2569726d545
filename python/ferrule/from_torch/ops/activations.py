"""Functions of one tensor, element by element."""

import math

from ferrule.composites.division import truncated
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value
from ferrule.net.shapes import require

# From here on, softplus equals its argument in f32.
_SOFTPLUS_IS_LINEAR = 20


@translates("abs", "neg", "reciprocal", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "erf")
@translates("sin", "cos", "tan", "tanh", "sigmoid", "silu", "mish", "hardsigmoid", "hardswish")
def _same_name(call: Call, x: Value) -> Value:
    return call.net.unary(call.name, call.promote(x))


@translates("relu")
def _relu(call: Call, x: Value) -> Value:
    return call.net.relu(x) if x.dtype.is_float else call.net.max(x, 0)


@translates("floor", "ceil", "round")
def _round(call: Call, x: Value) -> Value:
    return call.net.unary(call.name, x) if x.dtype.is_float else x


@translates("trunc")
def _trunc(_call: Call, x: Value) -> Value:
    return truncated(x)


@translates("sign")
def _sign(call: Call, x: Value) -> Value:
    """Unlike `net.sign`, this is 0 for NaN."""
    return call.promote(call.net.compare("gt", x, 0)) - call.promote(call.net.compare("lt", x, 0))


@translates("log2", "log10")
def _logarithm(call: Call, x: Value) -> Value:
    return call.promote(call.net.log(call.widen(x)) / math.log(int(call.name.removeprefix("log"))))


@translates("exp2")
def _exp2(call: Call, x: Value) -> Value:
    return 2 ** call.promote(x)


@translates("sinh", "cosh")
def _hyperbolic(call: Call, x: Value) -> Value:
    """By half angles, which neither cancel near 0 nor overflow before the result does."""
    half = call.widen(x) / 2
    rising, falling = call.net.expm1(half), call.net.expm1(-half)
    twice_sinh = rising - falling
    if call.name == "sinh":
        return call.promote(twice_sinh * ((rising + falling) / 2 + 1))
    return call.promote(twice_sinh * (twice_sinh / 2) + 1)


@translates("gelu")
def _gelu(call: Call, x: Value, approximate: str) -> Value:
    require(approximate in ("none", "tanh"), f"the approximation '{approximate}' is unknown")
    return call.net.gelu_tanh(x) if approximate == "tanh" else call.net.gelu(x)


@translates("leaky_relu")
def _leaky_relu(call: Call, x: Value, slope: float) -> Value:
    return call.net.leaky_relu(x, slope=slope)


@translates("elu")
def _elu(call: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if scale == input_scale == 1:
        return call.net.elu(x, alpha=alpha)
    net, x = call.net, call.widen(x)
    is_linear = net.compare("gt", x, 0)
    curve = net.expm1(net.select(is_linear, 0, x) * input_scale)  # An overflow would spoil the gradient.
    return call.promote(net.select(is_linear, x, curve * alpha) * scale)


@translates("softplus")
def _softplus(call: Call, x: Value, beta: float, threshold: float) -> Value:
    if beta == 1 and threshold >= _SOFTPLUS_IS_LINEAR:
        return call.net.softplus(x)
    net, x = call.net, call.widen(x)
    return call.promote(net.select(net.compare("gt", x * beta, threshold), x, net.softplus(x * beta) / beta))
