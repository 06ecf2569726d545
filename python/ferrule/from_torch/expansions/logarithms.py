"""Ops on logarithms of probabilities."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ferrule.from_torch.expansions.table import expands, in_f32


@expands("logcumsumexp")
@in_f32
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Each step doubles the number of terms. One shift for a whole row would make its early terms vanish."""
    if not x.ndim:
        return x
    x = x.movedim(dim, -1)
    for power in range((x.shape[-1] - 1).bit_length()):
        x = torch.logaddexp(x, F.pad(x, (2**power, -(2**power)), value=-math.inf))
    return x.movedim(-1, dim)


@expands("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def _linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None,
    shares: Tensor | None,
    ignored: int,
    *_chunks: object,
) -> Tensor:
    scores, shares = F.linear(x, weight, bias).float(), None if shares is None else shares.float()
    return F.cross_entropy(scores, target, shares, ignore_index=ignored, reduction="none")
