"""Traces `scaled_dot_product_attention` in the same way on every device.

PyTorch would pick one of its own kernels before autograd sees the op.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import mb_unwrap_functional_tensor
from torch.utils._python_dispatch import _disable_current_modes

from ferrule.backend.attention_ops import attend, fused
from ferrule.backend.dropout import draw

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default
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
    draws = draw((*query.shape[:-1], key.shape[-2]), query.device) if dropout_p else None
    scoring = attn_mask, draws, dropout_p, is_causal, scale
    if attn_mask is not None and (attn_mask.requires_grad or is_causal):
        y = attend(query, key, value, *scoring)
    else:
        # The partitioner saves no views, and the backward graph must get just these three.
        y = fused(*(x.clone(memory_format=torch.contiguous_format) for x in (query, key, value)), *scoring)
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
