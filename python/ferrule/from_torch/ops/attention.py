"""Attention, as two matrix products around a softmax."""

import math
from collections.abc import Callable

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.from_torch.ops.arithmetic import combine
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require


def _share_heads(x: Value, heads: int) -> Value:
    return take(x, -3, np.arange(heads) // (heads // x.shape[-3]))


def _refuse_dropout(shares: Value, rate: float) -> Value:
    require(rate == 0, "dropout draws random numbers; call eval() on the model")
    return shares


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    grouped: bool,
    *,
    drop: Callable[[Value, float], Value] = _refuse_dropout,
) -> Value:
    require(mask is None or not is_causal, "is_causal cannot be combined with a mask")
    net = call.net
    if grouped:
        key, value = _share_heads(key, query.shape[-3]), _share_heads(value, query.shape[-3])
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = combine(call, "mul", net.matmul(query, key, transpose_rhs=True), scale)
    if is_causal:
        rows, columns = (along(scores, axis, np.arange(scores.shape[axis]), DType.f32) for axis in (-2, -1))
        scores = net.select(net.compare("le", columns, rows), scores, -math.inf)
    if mask is None:
        return net.matmul(drop(net.softmax(scores, [-1]), dropout), value)

    bias = net.select(mask, call.promote(0), -math.inf) if mask.dtype is DType.i1 else mask
    # A row that sees no key is zero in PyTorch, where softmax alone gives NaN, as does its gradient.
    sees_a_key = net.compare("ne", net.reduce("max", bias, [-1], keep_dims=True), -math.inf)
    shares = call.promote(net.softmax(net.cast(scores, bias.dtype) + net.select(sees_a_key, bias, 0), [-1]))
    return net.select(sees_a_key, net.matmul(drop(shares, dropout), value), 0)
