"""float64 arithmetic on sums of two f32, which have about 46 bits and the range of f32.

The algorithms are Knuth's and Dekker's. Every product that a sum reads is exact, so it does not matter
whether the two are fused.
"""

import math
from typing import NamedTuple

from ferrule.net import DType, Value

# An f32 is split into two halves of 12 bits.
_HALF = 4096
_LARGEST_SPLIT, _LARGEST_HALF = 2.0**115, 2.0**128 - 2.0**116
# The error of an angle grows with its size. At this one it is about 1e-5.
_LARGEST_ANGLE = 2.0**32
# Above this, a step towards a pair may have overflowed, which leaves `low` 0.
_LARGEST_EXACT = 2.0**127


class Double(NamedTuple):
    """`high` is the nearest f32, and `low` the rest, which is 0 beside an infinity or a NaN."""

    high: Value
    low: Value
    # Only `wide_doubles` reads it.
    scale: Value | None = None


def of(x: Value) -> Double:
    net = x.builder
    high = net.cast(x, DType.f32)
    if x.dtype not in (DType.i32, DType.i64):
        return Double(high, net.broadcast(net.constant(0, DType.f32), x.shape))
    return Double(high, net.cast(net.cast(x, DType.i64) - net.cast(high, DType.i64), DType.f32))


def _joined(plain: Value, large: Value, small: Value) -> Double:
    """`large + small`. Where a step towards them was not finite, f32's `plain` result stands."""
    net, high = plain.builder, large + small
    low = small - (high - large)
    is_finite = net.compare("lt", net.abs(low), math.inf)
    return Double(net.select(is_finite, high, plain), net.select(is_finite, low, 0))


def _sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and its error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(x: Value) -> tuple[Value, Value]:
    """A number that would overflow on the way is split at a smaller size."""
    net = x.builder
    is_large = net.compare("gt", net.abs(x), _LARGEST_SPLIT)
    small = net.select(is_large, x / _HALF**2, x)
    scaled = small * _HALF + small
    upper = scaled - (scaled - small)
    upper = net.select(is_large, net.clamp(upper * _HALF**2, min=-_LARGEST_HALF, max=_LARGEST_HALF), upper)
    return upper, x - upper


def negate(x: Double) -> Double:
    return Double(-x.high, -x.low, x.scale)


def add(a: Double, b: Double) -> Double:
    total, error = _sum(a.high, b.high)
    return _joined(total, *_sum(total, error + (a.low + b.low)))


def multiply(a: Double, b: Double) -> Double:
    (a_upper, a_lower), (b_upper, b_lower) = _halves(a.high), _halves(b.high)
    total, error = _sum(a_upper * b_upper, a_upper * b_lower + a_lower * b_upper)
    return _joined(a.high * b.high, total, error + a_lower * b_lower + (a.high * b.low + a.low * b.high))


def divide(a: Double, b: Double) -> Double:
    quotient = a.high / b.high
    rest = add(a, negate(multiply(of(quotient), b)))
    return _joined(quotient, quotient, rest.high / b.high)


def sin(x: Double) -> Value:
    """To the accuracy of f32, but for the error of `x` itself. So are the next two."""
    net, low = x.high.builder, _low_angle(x)
    return net.sin(x.high) * net.cos(low) + net.cos(x.high) * net.sin(low)


def cos(x: Double) -> Value:
    net, low = x.high.builder, _low_angle(x)
    return net.cos(x.high) * net.cos(low) - net.sin(x.high) * net.sin(low)


def _low_angle(x: Double) -> Value:
    """NaN where a pair has too few bits to place the angle within a turn. One f32 is exact."""
    net = x.high.builder
    size = net.abs(x.high)
    is_inexact = net.compare("ne", x.low, 0) | net.compare("gt", size, _LARGEST_EXACT)
    is_lost = net.compare("gt", size, _LARGEST_ANGLE) & is_inexact
    return net.select(is_lost, math.nan, x.low)


def exp(x: Double) -> Value:
    """A `low` part of any size belongs to a result of 0 or infinity, which it must not turn into NaN."""
    net = x.high.builder
    return net.exp(x.high) * (1 + net.clamp(x.low, min=-0.5, max=0.5))
