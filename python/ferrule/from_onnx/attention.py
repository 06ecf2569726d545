"""`Attention`, in all its versions, as onnx 1.24 specifies them."""

import functools
import math

import onnx

from ferrule.composites.attention import Probabilities, as_bias, causal, positions, scaled_scores, share_heads
from ferrule.composites.axes import replaced
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import DType, Value, shapes
from ferrule.net.shapes import require

_MASK, _PAST_KEY, _PAST_VALUE, _LENGTHS = 3, 4, 5, 6
_SCORES_OUTPUT = 3
_FIRST_WITH_SHORT_MASKS = 24
_UNBOUNDED = -1
# The softmax is always computed in f32, which is at least as precise as these.
_SOFTMAX_PRECISIONS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def _by_head(n: Node, index: int, count: str) -> Value:
    """An input as [batch, head, position, channel]. The attribute `count` gives its number of heads."""
    x, heads = n.value(index), n.attribute(count)
    if x.rank == 4:
        require(heads in (None, x.shape[1]), f"{count} is {heads}, but the input has {x.shape[1]} heads")
        return x
    require(heads is not None, f"inputs of rank 3 need {count}")
    require(heads > 0 and x.shape[2] % heads == 0, f"{count} = {heads} does not divide {x.shape[2]} channels")
    return n.b.transpose(n.b.reshape(x, (*x.shape[:2], heads, -1)), (0, 2, 1, 3))


def _after_past(n: Node, index: int, x: Value) -> Value:
    return n.b.concat([n.value(index), x], 2) if n.has(index) and n.tensor(index).size else x


def _mask_bias(n: Node, scores: Value) -> Value | None:
    """The keys beyond the end of a short mask are hidden."""
    mask = n.optional(_MASK)
    if mask is None:
        return None
    require(not mask.dtype.is_integer, "attn_mask must hold conditions or floats, not integers")
    bias = as_bias(n.b.reshape(mask, mask.shape or (1,)))
    length, keys = bias.shape[-1], scores.shape[-1]
    if 1 < length < keys:
        bias = n.b.pad(bias, [0] * bias.rank, replaced([0] * bias.rank, -1, keys - length), -math.inf)
    # A mask covers the keys that nonpad_kv_seqlen counts, so with that input both readings agree.
    ambiguous = length == 1 < keys and n.version >= _FIRST_WITH_SHORT_MASKS and not n.has(_LENGTHS)
    require(not ambiguous, "it is ambiguous whether an attn_mask for one key is broadcast or padded")
    fits = shapes.broadcast(bias.shape, scores.shape) == scores.shape
    require(fits, f"attn_mask does not broadcast to the scores, of shape {list(scores.shape)}")
    return bias


def _window(n: Node, side: str) -> int | None:
    size: int = n.attribute(f"{side}_window_size", _UNBOUNDED)
    require(size >= _UNBOUNDED, f"{side}_window_size must be -1 or more, got {size}")
    return None if size == _UNBOUNDED else size


def _masked(n: Node, scores: Value, past: int) -> tuple[Value, Value | None]:
    """The scores and their bias. Whatever may hide all the keys of a query goes into the bias."""
    b, bias, lengths = n.b, _mask_bias(n, scores), n.optional(_LENGTHS)
    left, right, is_causal = _window(n, "left"), _window(n, "right"), n.flag("is_causal")
    if bias is None and lengths is None and left is None and is_causal:
        return causal(scores, past), None
    queries, keys = positions(scores, past)
    conditions = []
    if lengths is not None:
        shapes.parameters(scores.shape[:1], nonpad_kv_seqlen=lengths)
        ends = b.reshape(b.cast(lengths, DType.f32), (-1, 1, 1, 1))
        conditions.append(b.compare("lt", keys, ends))
        # The queries are the last tokens before the padding.
        queries += ends - scores.shape[-2]
    if is_causal:
        conditions.append(b.compare("le", keys, queries))
    elif right is not None:
        conditions.append(b.compare("le", keys, queries + right))
    if left is not None:
        conditions.append(b.compare("ge", keys, queries - left))
    if not conditions:
        return scores, bias
    seen = functools.reduce(b.and_, conditions)
    return scores, as_bias(seen) if bias is None else b.select(seen, bias, -math.inf)


def _attention(n: Node) -> list[Tensor]:
    b, ranks = n.b, {len(n.tensor(index).shape) for index in range(3)}
    require(ranks in ({3}, {4}), "Q, K and V must all have rank 3, or all rank 4")
    require(n.has(_PAST_KEY) == n.has(_PAST_VALUE), "past_key and past_value must be given together")
    require(not (n.has(_PAST_KEY) and n.has(_LENGTHS)), "nonpad_kv_seqlen cannot be combined with past_key")
    n.choice("softmax_precision", _SOFTMAX_PRECISIONS)
    stage, cap = n.choice("qk_matmul_output_mode", range(4)), n.attribute("softcap")
    query = _by_head(n, 0, "q_num_heads")
    new_key, new_value = (_by_head(n, index, "kv_num_heads") for index in (1, 2))
    key, value = _after_past(n, _PAST_KEY, new_key), _after_past(n, _PAST_VALUE, new_value)
    batch, heads, length, _ = query.shape
    require(key.shape[:3] == value.shape[:3], "the keys and the values differ in batch, heads or length")

    raw = scaled_scores(query, share_heads(key, heads), n.attribute("scale"))
    capped = b.tanh(raw / cap) * cap if cap else raw
    scores, bias = _masked(n, capped, past=key.shape[2] - new_key.shape[2])
    probabilities = Probabilities.of(scores, bias)
    # As in MatMul, the probabilities are not rounded to f16.
    common = DType.bf16 if value.dtype is query.dtype is DType.bf16 else DType.f32
    precision = "tf32" if query.dtype is DType.f16 else None
    y = b.cast(
        probabilities.times(share_heads(b.cast(value, common), heads), precision=precision), query.dtype
    )
    if ranks == {3}:
        y = b.reshape(b.transpose(y, (0, 2, 1, 3)), (batch, length, heads * value.shape[-1]))
    if not n.wants(_SCORES_OUTPUT):
        return [y, key, value]
    biased = scores if bias is None else scores + b.cast(bias, DType.f32)
    stages = raw, capped, biased, probabilities.matrix()
    return [y, key, value, b.cast(stages[stage], query.dtype)]


TRANSLATORS: dict[str, Translator] = {"Attention": _attention}
