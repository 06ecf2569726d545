"""What attention's importers share: scales and masks, and the form for when its probabilities are needed."""

import math

import numpy as np

from ferrule.composites.axes import counting, take
from ferrule.net import DType, Extent, Operand, Size, Value
from ferrule.net.attention import Modify
from ferrule.net.shapes import require


def share_heads(x: Value, heads: Size) -> Value:
    """Repeats each head of the keys or values for the neighbouring query heads that form its group."""
    if heads == x.shape[-3]:
        return x
    count, own = int(heads), int(x.shape[-3])
    require(count % own == 0, f"{count} query heads cannot share {own} key or value heads")
    return take(x, -3, np.arange(count) // (count // own))


def scaled(scores: Value, query: Value, scale: Operand | None) -> Value:
    net, depth = scores.builder, query.shape[-1]
    if scale is None:
        scale = net.rsqrt(net.size(depth, scores.dtype)) if isinstance(depth, Extent) else depth**-0.5
    return scores * scale


def positions(scores: Value, first_query: Size = 0) -> tuple[Value, Value]:
    """The position of each query and of each key, in shapes that broadcast against the scores."""
    return counting(scores, -2, DType.i32, first_query), counting(scores, -1, DType.i32)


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
