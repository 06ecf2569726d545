"""Attention, as two matrix products around a softmax.

Everything between the products is f32. Rounded to 16 bits, a large score would lose the digits after the
point, which are all that the softmax sees, or overflow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.net import DType, Value
from ferrule.net.shapes import require


def share_heads(x: Value, heads: int) -> Value:
    """Repeats each head of the keys or values for the neighbouring query heads that form its group."""
    require(heads % x.shape[-3] == 0, f"{heads} query heads cannot share {x.shape[-3]} key or value heads")
    return take(x, -3, np.arange(heads) // (heads // x.shape[-3]))


def scaled_scores(query: Value, key: Value, scale: float | None) -> Value:
    """The cast is the product's only reader, so it joins its kernel and gets the accumulators unrounded."""
    net = query.builder
    product = net.cast(net.matmul(query, key, transpose_rhs=True), DType.f32)
    return product * (query.shape[-1] ** -0.5 if scale is None else scale)


def positions(scores: Value, first_query: int = 0) -> tuple[Value, Value]:
    """The position of each query and of each key, in shapes that broadcast against the scores."""
    queries, keys = map(np.arange, scores.shape[-2:])
    return along(scores, -2, queries + first_query, DType.f32), along(scores, -1, keys, DType.f32)


def causal(scores: Value, first_query: int = 0) -> Value:
    """Hides the keys that come after each query. Every query still sees the first key."""
    net, (queries, keys) = scores.builder, positions(scores, first_query)
    return net.select(net.compare("le", keys, queries), scores, -math.inf)


def as_bias(mask: Value) -> Value:
    """What a mask adds to the scores. A condition is true for the keys that are seen."""
    net = mask.builder
    return net.select(mask, net.constant(0, DType.f32), -math.inf) if mask.dtype is DType.i1 else mask


@dataclass(frozen=True)
class Probabilities:
    """The softmax of the scores. A row whose bias hides every key is zero, where softmax alone gives NaN."""

    # A row that sees no key is computed without its bias, so that it and its gradient stay finite.
    _softmax: Value
    _sees_a_key: Value | None

    @classmethod
    def of(cls, scores: Value, bias: Value | None) -> "Probabilities":
        net = scores.builder
        if bias is None:
            return cls(net.softmax(scores, [-1]), None)
        sees_a_key = net.compare("ne", net.reduce("max", bias, [-1], keep_dims=True), -math.inf)
        # A 16-bit bias is widened only here, since a cast with two readers would take a launch of its own.
        wide = net.cast(net.select(sees_a_key, bias, 0), DType.f32)
        return cls(net.softmax(scores + wide, [-1]), sees_a_key)

    def matrix(self) -> Value:
        return self._without_blind_rows(self._softmax)

    def times(
        self,
        value: Value,
        drop: Callable[[Value], Value] = lambda shares: shares,
        precision: str | None = None,
    ) -> Value:
        """The product is in the type of `value`. Rows are cleared after it, where they are shorter."""
        net = value.builder
        return self._without_blind_rows(
            net.matmul(drop(net.cast(self._softmax, value.dtype)), value, precision=precision)
        )

    def _without_blind_rows(self, x: Value) -> Value:
        return x if self._sees_a_key is None else x.builder.select(self._sees_a_key, x, 0)
