"""Division with a remainder. A quotient that is rounded down comes from the exact remainder, as in Python."""

from ferrule.net import Value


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


def truncated(x: Value) -> Value:
    """Rounded towards zero."""
    net = x.builder
    return net.select(net.compare("lt", x, 0), net.ceil(x), net.floor(x)) if x.dtype.is_float else x
