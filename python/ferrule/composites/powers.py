"""Powers of integers, by repeated squaring. They wrap around."""

from ferrule.net import Value


def to_known_power(x: Value, exponent: int) -> Value:
    net = x.builder
    if exponent < 2:
        return x if exponent else net.broadcast(net.constant(1, x.dtype), x.shape)
    half = to_known_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def to_power(x: Value, exponent: Value) -> Value:
    """A negative exponent gives 0, unless the base is 1 or -1."""
    net, bits = x.builder, 8 * x.dtype.numpy.itemsize
    power, rest = net.constant(1, x.dtype), exponent
    is_negative = net.compare("lt", exponent, 0)
    is_fraction = is_negative & net.compare("ne", net.abs(x), 1)
    square = net.select(is_fraction, 0, x)
    for _ in range(bits):
        half = rest / 2
        power *= net.select(net.compare("ne", half * 2, rest), square, 1)
        rest, square = half, net.select(net.compare("eq", half, 0), 1, square)
        square *= square
    return power
