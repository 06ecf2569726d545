"""`Attention`, in all its versions, as onnx 1.24 specifies them."""

import functools
import math
from collections.abc import Callable

import onnx

from ferrule.composites.attention import (
    masked_scores,
    positions,
    probabilities,
    raw_scores,
    scaled,
    share_heads,
    with_mask,
)
from ferrule.composites.axes import replaced
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import DType, Size, Value, shapes
from ferrule.net.extent import condition, equal
from ferrule.net.shapes import require

_MASK, _PAST_KEY, _PAST_VALUE, _LENGTHS = 3, 4, 5, 6
_SCORES_OUTPUT = 3
_FIRST_WITH_SHORT_MASKS = 24
_UNBOUNDED = -1
# Positions are i32, and no tensor is longer than this.
_WIDEST_WINDOW = 1 << 30
# The softmax is always computed in f32, which is at least as precise as these.
_SOFTMAX_PRECISIONS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)


def _by_head(n: Node, index: int, count: str) -> Value:
    """An input as [batch, head, position, channel]. The attribute `count` gives its number of heads."""
    x, heads = n.value(index), n.attribute(count)
    if x.rank == 4:
        require(heads in (None, x.shape[1]), f"{count} is {heads}, but the input has {x.shape[1]!s} heads")
        return x
    require(heads is not None, f"inputs of rank 3 need {count}")
    divides = heads > 0 and equal(x.shape[2] % heads, 0)
    n.require(divides, f"{count} = {heads} does not divide {x.shape[2]!s} channels")
    return n.b.transpose(n.b.reshape(x, (*x.shape[:2], heads, -1)), (0, 2, 1, 3))


def _after_past(n: Node, index: int, x: Value) -> Value:
    return n.b.concat([n.value(index), x], 2) if n.has(index) and n.tensor(index).size != 0 else x


def _mask(n: Node, scores: Value) -> Value | None:
    """The keys beyond the end of a short mask are hidden."""
    mask = n.optional(_MASK)
    if mask is None:
        return None
    require(not mask.dtype.is_integer, "attn_mask must hold conditions or floats, not integers")
    mask = n.b.reshape(mask, mask.shape or (1,))
    length, keys = mask.shape[-1], scores.shape[-1]
    # A mask that is as long as the keys at some sizes is held to those.
    if length != 1 and condition("<", length, keys) == 1:
        n.b.assume(condition("!=", length, 1))
        hidden = 0 if mask.dtype is DType.i1 else -math.inf
        mask = n.b.pad(mask, [0] * mask.rank, replaced([0] * mask.rank, -1, keys - length), hidden)
    # A mask covers the keys that nonpad_kv_seqlen counts, so with that input both readings agree.
    ambiguous = length == 1 != keys and n.version >= _FIRST_WITH_SHORT_MASKS and not n.has(_LENGTHS)
    require(not ambiguous, "it is ambiguous whether an attn_mask for one key is broadcast or padded")
    fits = shapes.broadcast(mask.shape, scores.shape) == scores.shape
    require(fits, f"attn_mask does not broadcast to the scores, of shape {list(scores.shape)}")
    return mask


def _window(n: Node, side: str) -> int | None:
    size: int = n.attribute(f"{side}_window_size", _UNBOUNDED)
    require(size >= _UNBOUNDED, f"{side}_window_size must be -1 or more, got {size}")
    return None if size == _UNBOUNDED else min(size, _WIDEST_WINDOW)


def _masked(n: Node, scores: Value, past: Size) -> tuple[Value, Value | None]:
    """The scores, and the keys that are seen."""
    b, lengths = n.b, n.optional(_LENGTHS)
    left, right, is_causal = _window(n, "left"), _window(n, "right"), n.flag("is_causal")
    scores, seen = with_mask(scores, _mask(n, scores))
    queries, keys = positions(scores, past)
    conditions = [] if seen is None else [seen]
    if lengths is not None:
        n.parameters(scores.shape[:1], nonpad_kv_seqlen=lengths)
        ends = b.reshape(b.cast(lengths, DType.i32), (-1, 1, 1, 1))
        conditions.append(b.compare("lt", keys, ends))
        # The queries are the last tokens before the padding.
        queries += ends - scores.shape[-2]
    if is_causal:
        conditions.append(b.compare("le", keys, queries))
    elif right is not None:
        conditions.append(b.compare("le", keys - right, queries))
    if left is not None:
        conditions.append(b.compare("ge", keys, queries - left))
    return scores, functools.reduce(b.and_, conditions) if conditions else None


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
    n.require_equal(
        key.shape[:3], value.shape[:3], "the keys and the values differ in batch, heads or length"
    )

    def capped(scores: Value) -> Value:
        scores = scaled(scores, query, n.attribute("scale"))
        return b.tanh(scores / cap) * cap if cap else scores

    def modify(scores: Value) -> tuple[Value, Value | None]:
        return _masked(n, capped(scores), past=key.shape[2] - new_key.shape[2])

    # As in MatMul, a few probabilities are not rounded to f16.
    common = DType.bf16 if value.dtype is query.dtype is DType.bf16 else DType.f32
    precision = "tf32" if query.dtype is DType.f16 else None
    y = b.cast(
        b.attention(query, key, b.cast(value, common), modify, safe=True, precision=precision), query.dtype
    )
    if ranks == {3}:
        y = b.reshape(b.transpose(y, (0, 2, 1, 3)), (batch, length, heads * value.shape[-1]))
    if not n.wants(_SCORES_OUTPUT):
        return [y, key, value]
    keys = share_heads(key, heads)
    stages: list[Callable[[], Value]] = [
        lambda: scaled(raw_scores(query, keys), query, n.attribute("scale")),
        lambda: capped(raw_scores(query, keys)),
        lambda: masked_scores(query, keys, modify),
        lambda: probabilities(query, keys, modify),
    ]
    return [y, key, value, b.cast(stages[stage](), query.dtype)]


TRANSLATORS: dict[str, Translator] = {"Attention": _attention}
