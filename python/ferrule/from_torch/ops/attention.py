"""PyTorch's scaled dot-product attention."""

from collections.abc import Callable

from ferrule.composites.attention import Probabilities, as_bias, causal, scaled_scores, share_heads
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value
from ferrule.net.shapes import require


def _refuse_dropout(shares: Value, rate: float) -> Value:
    require(rate == 0, "dropout draws random numbers; call eval() on the model")
    return shares


@translates("scaled_dot_product_attention")
def attention(
    _call: Call,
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
    if grouped:
        key, value = share_heads(key, query.shape[-3]), share_heads(value, query.shape[-3])
    scores = scaled_scores(query, key, scale)
    bias = None if mask is None else as_bias(mask)
    probabilities = Probabilities.of(causal(scores) if is_causal else scores, bias)
    return probabilities.times(value, lambda shares: drop(shares, dropout))
