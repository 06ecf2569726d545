"""What attention's importers share: scales and masks, and the form for when its probabilities are needed."""

import math

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.net import DType, Value
from ferrule.net.attention import Modify
from ferrule.net.shapes import require


def share_heads(x: Value, heads: int) -> Value:
    """Repeats each head of the keys or values for the neighbouring query heads that form its group."""
    require(heads % x.shape[-3] == 0, f"{heads} query heads cannot share {x.shape[-3]} key or value heads")
    return take(x, -3, np.arange(heads) // (heads // x.shape[-3]))


def scaled(scores: Value, query: Value, scale: float | None) -> Value:
    return scores * (query.shape[-1] ** -0.5 if scale is None else scale)


def positions(scores: Value, first_query: int = 0) -> tuple[Value, Value]:
    """The position of each query and of each key, in shapes that broadcast against the scores."""
    queries, keys = map(np.arange, scores.shape[-2:])
    return along(scores, -2, queries + first_query, DType.i32), along(scores, -1, keys, DType.i32)


def with_mask(scores: Value, mask: Value | None) -> tuple[Value, Value | None]:
    """The scores and the keys that are seen. A mask of floats is a bias."""
    if mask is None or mask.dtype is DType.i1:
        return scores, mask
    return scores + scores.builder.cast(mask, DType.f32), None


def raw_scores(query: Value, key: Value) -> Value:
    """The cast is the product's only reader, so it joins its kernel and gets the accumulators unrounded."""
    net = query.builder
    return net.cast(net.matmul(query, key, transpose_rhs=True), DType.f32)


def masked_scores(query: Value, key: Value, modify: Modify) -> Value:
    scores, seen = modify(raw_scores(query, key))
    return scores if seen is None else scores.builder.select(seen, scores, -math.inf)


def probabilities(query: Value, key: Value, modify: Modify) -> Value:
    return query.builder.softmax(masked_scores(query, key, modify), [-1], safe=True)
