"""PyTorch's scaled dot-product attention."""

from collections.abc import Callable

from ferrule.composites.attention import positions, probabilities, scaled, share_heads, with_mask
from ferrule.errors import ModelError
from ferrule.from_torch.ops.table import Call, Number, translates
from ferrule.from_torch.symbolic.expressions import Real
from ferrule.net import Value
from ferrule.net.shapes import require


def _refuse_dropout(_shares: Value, _rate: float) -> Value:
    raise ModelError("dropout draws random numbers; call eval() on the model")


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    scale: Number | None,
    grouped: bool,
    *,
    drop: Callable[[Value, float], Value] = _refuse_dropout,
) -> Value:
    require(mask is None or not is_causal, "is_causal cannot be combined with a mask")
    net, batch = call.net, call.shape[:-2]

    def modify(scores: Value) -> tuple[Value, Value | None]:
        scores = scaled(scores, query, call.widen(scale) if isinstance(scale, Real) else scale)
        if not is_causal:
            return with_mask(scores, mask)
        queries, keys = positions(scores)
        return scores, net.compare("le", keys, queries)

    query = net.broadcast(query, (*batch, *query.shape[-2:]))
    key, value = (net.reshape(x, (*[1] * (query.rank - x.rank), *x.shape)) for x in (key, value))
    if dropout == 0:
        # A causal query always sees a key, so only an infinite input leaves it no finite score.
        return net.attention(query, key, value, modify, safe=not is_causal)
    if grouped:
        key, value = share_heads(key, batch[-1]), share_heads(value, batch[-1])
    return net.matmul(drop(net.cast(probabilities(query, key, modify), value.dtype), dropout), value)


@translates("_safe_softmax")
def safe_softmax(call: Call, x: Value, axis: int, _dtype: object) -> Value:
    x = call.net.reshape(call.promote(x), x.shape or (1,))
    return call.net.reshape(call.net.softmax(x, [axis], safe=True), call.shape)
