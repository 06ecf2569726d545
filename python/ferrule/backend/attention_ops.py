"""An op for attention and one for its gradient, so that the partitioner saves no scores between them.

Each has a translation to the compiler's kernels, and a formula in PyTorch for where those do not apply.
"""

import math
from typing import Any

import torch
from torch import Tensor, fx

from ferrule.backend.dropout import dropped
from ferrule.from_torch.ops.attention import attention
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value

# The queries, keys and values have the same batch axes. Dropout keeps a share if its draw reaches the rate.
_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? draws, float rate"
_SCORING = "bool is_causal, float scale"


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    draws: Tensor | None,
    rate: float,
    is_causal: bool,
    scale: float,
) -> Tensor:
    return _dropped(_shares(query, key, mask, is_causal, scale), draws, rate).to(value.dtype) @ value


def _pull_back(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    draws: Tensor | None,
    rate: float,
    is_causal: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    shares = _shares(query, key, mask, is_causal, scale)
    of_shares = _dropped(_wide_product(gradient, value.mT), draws, rate)
    of_scores = shares * (of_shares - (of_shares * shares).sum(-1, keepdim=True))
    of_products = (of_scores * scale).to(query.dtype)
    return (
        of_products @ key,
        of_products.mT @ query,
        _dropped(shares, draws, rate).to(value.dtype).mT @ gradient,
    )


def _shares(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float) -> Tensor:
    """A query that sees no key has shares of 0."""
    scores = _wide_product(query, key.mT) * scale
    if is_causal:
        queries, keys = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = torch.where(keys <= queries[:, None], scores, -math.inf)
    if mask is not None:
        scores = torch.where(mask, scores, -math.inf) if mask.dtype is torch.bool else scores + mask
    shares: Tensor = torch.ops.aten._safe_softmax(scores, -1)
    return shares


def _wide_product(a: Tensor, b: Tensor) -> Tensor:
    """The cast is the product's only reader, so it joins its kernel and gets the accumulators unrounded."""
    product = torch.bmm(a.reshape(-1, *a.shape[-2:]), b.reshape(-1, *b.shape[-2:]))
    return product.to(torch.promote_types(a.dtype, torch.float32)).view(*a.shape[:-1], b.shape[-1])


def _dropped(x: Tensor, draws: Tensor | None, rate: float) -> Tensor:
    return x if draws is None else dropped(x, draws, rate)[0]


fused = torch.library.custom_op(
    "ferrule::attention", attend, mutates_args=(), schema=f"({_OPERANDS}, {_SCORING}) -> Tensor"
)
_fused_gradients = torch.library.custom_op(
    "ferrule::attention_backward",
    _pull_back,
    mutates_args=(),
    schema=f"(Tensor gradient, {_OPERANDS}, {_SCORING}) -> (Tensor, Tensor, Tensor)",
)


@fused.register_fake
def _trace(query: Tensor, _key: Tensor, value: Tensor, *_scoring: object) -> Tensor:
    return value.new_empty(*query.shape[:-1], value.shape[-1])


@_fused_gradients.register_fake
def _trace_gradients(_gradient: Tensor, *operands: Any) -> tuple[Tensor, ...]:
    return tuple(x.new_empty(x.shape) for x in operands[:3])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:  # noqa: ARG001
    ctx.save_for_backward(*inputs[:5])
    ctx.settings = inputs[5:]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return *_fused_gradients(gradient, *ctx.saved_tensors, *ctx.settings), *[None] * 5


fused.register_autograd(_backward, setup_context=_save)


@translates("ferrule::attention")
def _translate(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    draws: Value | None,
    rate: float,
    is_causal: bool,
    scale: float,
) -> Value:
    def drop(shares: Value, rate: float) -> Value:
        assert draws is not None
        return call.net.dropout(shares, draws, rate)

    return attention(
        call, query, key, value, mask and call.net.detach(mask), rate, is_causal, scale, False, drop=drop
    )


@translates("ferrule::attention_backward")
def _translate_gradients(call: Call, gradient: Value, *operands: Any) -> list[Value]:
    return call.net.gradient(_translate(call, *operands) * call.net.detach(gradient), operands[:3])


def differentiated(graph: fx.Graph) -> dict[fx.Node, Any]:
    """Each gradient of attention, with its queries, keys and values."""
    nodes = graph.find_nodes(op="call_function", target=torch.ops.ferrule.attention_backward.default)
    return {node: node.args[1:4] for node in nodes}


def write_out_gradients(graph: fx.Graph) -> None:
    """The compiler differentiates only with respect to inputs, which a checkpoint's values are not."""
    for node, sources in differentiated(graph).items():
        if len({x for x in sources if x.op == "placeholder"}) < len(sources):
            node.target = _pull_back
