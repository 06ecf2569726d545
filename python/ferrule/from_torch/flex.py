"""`flex_attention`, written out in ordinary ops while a model is traced. The compiler finds it again."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.nn.attention import flex_attention as flex


def _on_all_scores(function: Callable[..., Tensor], scores: int, captures: int) -> Callable[..., Tensor]:
    """`function` takes no score or one, then its four indices, and then tensors that it reads."""
    for axis in reversed(range(4)):
        indices = [0 if each == axis else None for each in range(4)]
        function = torch.vmap(function, (*[0] * scores, *indices, *[None] * captures))
    return function


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: tuple[Any, ...],
    scale: float,
    _kernel_options: Any,
    score_captures: tuple[Tensor, ...] = (),
    mask_captures: tuple[Tensor, ...] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """As in eager PyTorch, the block mask's function alone says which keys are seen."""
    group = query.shape[1] // key.shape[1]
    key, value = (x.unsqueeze(2).expand(-1, -1, group, -1, -1).flatten(1, 2) for x in (key, value))
    scores = (query @ key.mT).float() * scale
    indices = [torch.arange(size, device=query.device) for size in scores.shape]
    with TransformGetItemToIndex():
        seen = _on_all_scores(block_mask[-1], 0, len(mask_captures))(*indices, *mask_captures)
        scores = _on_all_scores(score_mod, 1, len(score_captures))(scores, *indices, *score_captures)
    scores = torch.where(seen, scores.float(), -math.inf)
    # The two statistics are binary logarithms.
    statistics = scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)
    return torch.ops.aten._safe_softmax(scores, -1).to(value.dtype) @ value, *statistics


@contextlib.contextmanager
def written_out() -> Iterator[None]:
    """Left alone, `flex_attention` starts a tracer of its own, within which ours cannot watch the model."""
    uncompiled = {
        "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG": True,
        "setup_compilation_env": contextlib.nullcontext,
    }
    op = type(torch.ops.higher_order.flex_attention)
    with mock.patch.dict(vars(flex), uncompiled), mock.patch.object(op, "__call__", staticmethod(_attend)):
        yield
