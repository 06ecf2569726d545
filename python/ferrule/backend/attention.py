"""`scaled_dot_product_attention` and its gradient, the same on every device.

PyTorch picks one of its own kernels before autograd sees the op. In their place, the forward pass is
Ferrule's attention, which keeps no scores, and the backward pass computes them again.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses.functional_tensor import mb_unwrap_functional_tensor
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten
_ATTENTION = aten.scaled_dot_product_attention.default
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def own_attention() -> Iterator[None]:
    """It reaches every traced call, also one inside `nn.MultiheadAttention`, and comes after autocast."""
    kernels = _ATTENTION.py_kernels.copy()
    try:
        _ATTENTION.py_kernels[_COMPOSITE] = _attention
        _ATTENTION._dispatch_cache.clear()
        yield
    finally:
        _ATTENTION.py_kernels.clear()
        _ATTENTION.py_kernels.update(kernels)
        _ATTENTION._dispatch_cache.clear()


def restore_attention(graph: fx.Graph) -> None:
    """Once the passes are apart, the op that stood in for PyTorch's can give way to it."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.ferrule.attention.default):
        *tensors, is_causal, scale = node.args
        node.target, node.args, node.kwargs = _ATTENTION, (*tensors, 0.0, is_causal), {"scale": scale}


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    order = _usual_order(query, key, value, attn_mask, dropout_p, is_causal, enable_gqa=enable_gqa)
    if enable_gqa:
        key, value = (_with_heads(x, query.shape[-3]) for x in (key, value))
    batch = torch.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    query, key, value = (x.expand(*batch, *x.shape[-2:]) for x in (query, key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    if dropout_p or (is_causal and attn_mask is not None):
        shares = _shares(query, key, attn_mask, is_causal, scale).to(value.dtype)
        y = torch.dropout(shares, dropout_p, train=True) @ value
    else:
        y = torch.ops.ferrule.attention(query, key, value, attn_mask, is_causal, scale)
    # The model's code may take a view that only the usual strides allow.
    return y.permute(order).contiguous().permute([order.index(axis) for axis in range(y.ndim)])


def _usual_order(*arguments: Any, **named: Any) -> list[int]:
    """How the result of PyTorch's own choice of kernel would lie in memory."""

    def stand_in(x: Tensor) -> Tensor:
        return x.new_empty_strided(x.shape, x.stride()).requires_grad_(id(x) in with_gradient)

    traced: list[Any] = [mb_unwrap_functional_tensor(x) for x in arguments]
    with_gradient = {
        id(x) for x, given in zip(traced, arguments, strict=True) if getattr(given, "requires_grad", 0)
    }
    with _disable_current_modes(), traced[0].fake_mode:
        y = _ATTENTION._op_dk(
            _COMPOSITE, *(stand_in(x) if isinstance(x, Tensor) else x for x in traced), **named
        )
        return list(y.dim_order())


def _with_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, depth = x.shape
    return x.unsqueeze(-3).expand(*batch, own, heads // own, length, depth).flatten(-4, -3)


def _wide_product(a: Tensor, b: Tensor) -> Tensor:
    """The cast is the product's only reader, so it joins its kernel and gets the accumulators unrounded."""
    product = torch.bmm(a.reshape(-1, *a.shape[-2:]), b.reshape(-1, *b.shape[-2:]))
    return product.to(torch.promote_types(a.dtype, torch.float32)).view(*a.shape[:-1], b.shape[-1])


def _shares(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float) -> Tensor:
    """A query that sees no key has shares of 0."""
    scores = _wide_product(query, key.mT) * scale
    if is_causal:
        queries, keys = (torch.arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = torch.where(keys <= queries[:, None], scores, -math.inf)
    if mask is not None:
        scores = torch.where(mask, scores, -math.inf) if mask.dtype is torch.bool else scores + mask
    shares: Tensor = aten._safe_softmax(scores, -1)
    return shares


@torch.library.custom_op("ferrule::attention", mutates_args=())
def _fused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool, scale: float
) -> Tensor:
    """The three have the same batch axes."""
    return _shares(query, key, mask, is_causal, scale).to(value.dtype) @ value


@_fused.register_fake
def _trace_fused(query: Tensor, _key: Tensor, value: Tensor, *_scoring: object) -> Tensor:
    return value.new_empty(*query.shape[:-1], value.shape[-1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:  # noqa: ARG001
    *tensors, ctx.is_causal, ctx.scale = inputs
    ctx.save_for_backward(*tensors)


def _fused_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    query, key, value, mask = ctx.saved_tensors
    shares = _shares(query, key, mask, ctx.is_causal, ctx.scale)
    of_shares = _wide_product(gradient, value.mT)
    of_scores = shares * (of_shares - (of_shares * shares).sum(-1, keepdim=True))
    of_mask = of_scores.sum_to_size(mask.shape).to(mask.dtype) if ctx.needs_input_grad[3] else None
    of_products = (of_scores * ctx.scale).to(query.dtype)
    return (
        of_products @ key,
        of_products.mT @ query,
        shares.to(value.dtype).mT @ gradient,
        of_mask,
        None,
        None,
    )


_fused.register_autograd(_fused_backward, setup_context=_save)
