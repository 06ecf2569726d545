"""Complex numbers as pairs of f32, and their discrete Fourier transform, as matrix products."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ferrule.composites.axes import along, narrow, take
from ferrule.net import Array, Builder, DType, Value
from ferrule.net.shapes import require

# Up to here a transform is one product. Longer ones are split by Cooley and Tukey's rule, if they can be.
_LONGEST_DIRECT = 512
_LARGEST_PRIME = 2048


class Complex(NamedTuple):
    real: Value
    imag: Value

    def map(self, function: Callable[[Value], Value]) -> "Complex":
        return Complex(function(self.real), function(self.imag))


def multiply(
    a: Complex | Value, b: Complex, product: Callable[[Value, Value], Value] = Value.__mul__
) -> Complex:
    if isinstance(a, Value):
        return Complex(product(a, b.real), product(a, b.imag))
    real = product(a.real, b.real) - product(a.imag, b.imag)
    return Complex(real, product(a.real, b.imag) + product(a.imag, b.real))


def _roots(net: Builder, rows: int, columns: int, size: int, sign: int) -> Complex:
    """The `size`th root of unity, to the power of row times column. Its zeros are exact."""
    powers = np.outer(np.arange(rows), np.arange(columns)) % size
    roots: Array = np.exp(sign * 2j * np.pi * powers / size).round(15)
    return Complex(net.constant(roots.real, DType.f32), net.constant(roots.imag, DType.f32))


def _rows(x: Complex | Value, sign: int, count: int) -> Complex:
    """The first `count` terms of the transform of each row of a matrix."""
    first = x if isinstance(x, Value) else x.real
    net, size = first.builder, int(first.shape[1])
    inner = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    if size <= _LONGEST_DIRECT or inner == 1:
        require(
            size <= _LARGEST_PRIME, f"a length with a prime factor above {_LARGEST_PRIME} is not supported"
        )
        return multiply(
            x, _roots(net, size, count, size, sign), lambda a, b: net.matmul(a, b, precision="strict")
        )
    outer = size // inner

    def transposing(rows: int, columns: int, width: int) -> Callable[[Value], Value]:
        return lambda y: net.reshape(
            net.transpose(net.reshape(y, (-1, rows, columns)), (0, 2, 1)), (-1, width)
        )

    split = transposing(outer, inner, outer)
    y = _rows(split(x) if isinstance(x, Value) else x.map(split), sign, outer)
    y = multiply(
        y.map(lambda part: net.reshape(part, (-1, inner, outer))), _roots(net, inner, outer, size, sign)
    )
    y = _rows(y.map(transposing(inner, outer, inner)), sign, inner).map(transposing(outer, inner, size))
    return y.map(lambda part: narrow(part, 1, 0, count))


def transform(x: Complex | Value, axis: int, *, inverse: bool = False, count: int | None = None) -> Complex:
    """The first `count` terms, by default all. Neither direction is scaled."""
    first = x if isinstance(x, Value) else x.real
    net, size = first.builder, int(first.shape[axis])
    order = [*(other for other in range(first.rank) if other != axis), axis]

    def to_rows(part: Value) -> Value:
        return net.reshape(net.transpose(part, order), (-1, size))

    def from_rows(part: Value) -> Value:
        shape = [*(first.shape[other] for other in order[:-1]), -1]
        return net.transpose(net.reshape(part, shape), np.argsort(order).tolist())

    rows = to_rows(x) if isinstance(x, Value) else x.map(to_rows)
    return _rows(rows, 1 if inverse else -1, count or size).map(from_rows)


def to_real(half: Complex, axis: int, size: int) -> Value:
    """The inverse transform of a real signal's spectrum, given its first half. It is not scaled."""
    net, terms = half.real.builder, np.arange(size)
    real, imag = half.map(lambda part: take(part, axis, np.minimum(terms, size - terms)))
    signs = along(imag, axis, np.sign(size - 2 * terms) * (terms > 0), DType.f32)
    imag = net.select(net.compare("eq", signs, 0), 0, imag * signs)
    return transform(Complex(real, imag), axis, inverse=True).real
