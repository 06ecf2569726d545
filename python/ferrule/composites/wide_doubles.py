"""The arithmetic of `doubles` beyond the range of f32. A number is `(high + low) * 2 ** (32 * scale)`.

`net` cannot read an exponent, so numbers are scaled in steps that comparisons choose. Each step is exact.
"""

import math

from ferrule.composites import doubles
from ferrule.composites.doubles import Double
from ferrule.net import DType, Value

_STEP = 2.0**32
# In steps: the end of float64's range.
_LARGEST_SCALE = 32


def scale_of(x: Double) -> Value:
    net = x.high.builder
    return x.scale or net.broadcast(net.constant(0, DType.f32), x.high.shape)


def _stepped(x: Double, steps: int, grows: Value, shrinks: Value) -> Double:
    """The same number, with larger or smaller parts."""
    net = x.high.builder

    def choose(*numbers: float) -> Value:
        larger, smaller, same = (net.constant(each, DType.f32) for each in numbers)
        return net.select(grows, larger, net.select(shrinks, smaller, same))

    factor = choose(_STEP**steps, _STEP**-steps, 1)
    return Double(x.high * factor, x.low * factor, scale_of(x) + choose(-steps, steps, 0))


def _normalized(x: Double) -> Double:
    """With `high` within a step of 1, so that neither part of a product leaves the range of f32."""
    net = x.high.builder
    for steps in 2, 1:
        size = net.abs(x.high)
        x = _stepped(x, steps, net.compare("lt", size, _STEP**-steps), net.compare("ge", size, _STEP**steps))
    return x


def unscaled(x: Double) -> Double:
    """Beyond the range of f32, that is an infinity or 0."""
    if x.scale is None:
        return x
    net, x = x.high.builder, _normalized(x)
    for steps in 3, 2, 1:
        x = _stepped(x, steps, net.compare("ge", scale_of(x), steps), net.compare("le", scale_of(x), -steps))
    return Double(x.high, x.low)


def add(a: Double, b: Double) -> Double:
    net, a, b = a.high.builder, _normalized(a), _normalized(b)
    # The scale of 0 says nothing of its size.
    scale = net.max(
        *(net.select(net.compare("eq", x.high, 0), scale_of(y), scale_of(x)) for x, y in ((a, b), (b, a)))
    )
    return doubles.add(*(unscaled(x._replace(scale=scale_of(x) - scale)) for x in (a, b)))._replace(
        scale=scale
    )


def multiply(a: Double, b: Double) -> Double:
    a, b = _normalized(a), _normalized(b)
    return doubles.multiply(a, b)._replace(scale=scale_of(a) + scale_of(b))


def divide(a: Double, b: Double) -> Double:
    a, b = _normalized(a), _normalized(b)
    return doubles.divide(a, b)._replace(scale=scale_of(a) - scale_of(b))


def exp(x: Double) -> tuple[Value, Value]:
    """To the accuracy of f32, and its scale."""
    net, logarithm = x.high.builder, math.log(_STEP)
    scale = net.clamp(net.floor(x.high / logarithm + 0.5), min=-_LARGEST_SCALE, max=_LARGEST_SCALE)
    high = float(DType.f32.numpy.type(logarithm))
    step = Double(net.constant(high, DType.f32), net.constant(logarithm - high, DType.f32))
    return doubles.exp(doubles.add(x, doubles.multiply(doubles.of(-scale), step))), scale
