"""Losses."""

import math

import torch
from torch import Tensor

from ferrule.from_torch.decompositions.table import decomposes

aten = torch.ops.aten

_NONE, _MEAN, _SUM = range(3)
_END_OF_LABELS = -1


def _reduced(losses: Tensor, reduction: int, dtype: torch.dtype) -> Tensor:
    if reduction != _NONE:
        losses = losses.mean() if reduction == _MEAN else losses.sum()
    return losses.to(dtype)


@decomposes(aten.multilabel_margin_loss.default)
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    """Each label before the first -1 is paired with each class that is not such a label."""
    scores, target = torch.atleast_1d(x.float()), torch.atleast_1d(target)
    count = scores.shape[-1]
    classes = torch.arange(count, device=x.device)
    is_label = classes < torch.where(target == _END_OF_LABELS, classes, count).amin(-1, keepdim=True)
    is_other = ~(is_label.unsqueeze(-1) & (target.unsqueeze(-1) == classes)).any(-2, keepdim=True)
    labels = torch.where(is_label, target, 0)
    margins = 1 - scores.gather(-1, labels).unsqueeze(-1) + scores.unsqueeze(-2)
    terms = torch.where(is_label.unsqueeze(-1) & is_other & (margins > 0), margins, 0.0)
    # PyTorch raises an error for a class that does not exist. Here it shows as NaN, like any such index.
    is_wrong = ((labels < 0) | (labels >= count)).any(-1)
    return _reduced(torch.where(is_wrong, math.nan, terms.sum((-2, -1)) / count), reduction, x.dtype)
