"""How ops are taken apart before the partitioner chooses what the forward pass saves.

They apply after autograd, so every gradient follows PyTorch's own formula.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from ferrule.backend.dropout import native_dropout
from ferrule.composites.axes import replaced
from ferrule.from_torch.decompositions import DECOMPOSITIONS
from ferrule.from_torch.expansions import EXPANSIONS
from ferrule.from_torch.ops import DRAWS, TRANSLATORS
from ferrule.from_torch.strided import as_strided, as_strided_scatter

aten = torch.ops.aten
_NONE, _MEAN = 0, 1

# The importer computes no statistics for the batch norms, and the partitioner knows no other views.
_ALWAYS = (
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._native_batch_norm_legit_no_training,
    aten.batch_norm_backward,
    aten._unsafe_view,
    aten.detach,
    aten.split_with_sizes,
)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    whole = {*TRANSLATORS, *DRAWS, *EXPANSIONS, *map(str, DECOMPOSITIONS)}
    usual = {
        op: each for op, each in _core_aten_decompositions_post_autograd().items() if str(op) not in whole
    }
    own: dict[Any, Callable[..., Any]] = {
        aten._softmax_backward_data.default: DECOMPOSITIONS[aten._softmax_backward_data.default],
        aten._weight_norm_interface_backward.default: _weight_norm_backward,
        aten.as_strided.default: as_strided,
        aten.as_strided_scatter.default: as_strided_scatter,
        aten.native_dropout.default: native_dropout,
        aten.new_empty_strided.default: _new_empty_strided,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.nll_loss2d_backward.default: _nll_loss_backward,
        aten.replication_pad1d_backward.default: _replication_pad_backward,
        aten.replication_pad2d_backward.default: _replication_pad_backward,
        aten.replication_pad3d_backward.default: _replication_pad_backward,
        aten.select_backward.default: _select_backward,
        aten.slice_backward.default: _slice_backward,
    }
    return usual | get_decompositions(_ALWAYS) | own


def _new_empty_strided(x: Tensor, shape: list[int], strides: list[int], **kind: Any) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=kind.get("dtype") or x.dtype, device=x.device)


def _weight_norm_backward(
    gradient: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    wide, unit = gradient.to(norms.dtype), direction / norms
    others = [axis for axis in range(direction.ndim) if axis != dim]
    of_length = (wide * unit).sum(others, keepdim=True) if others else wide * unit
    return ((wide - unit * of_length) * (length / norms)).to(direction.dtype), of_length.to(length.dtype)


def _nll_loss_backward(
    gradient: Tensor,
    logs: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    """The class is picked by a comparison, which fuses with the softmax's gradient as no scatter would."""
    axis = min(logs.ndim - 1, 1)
    by_class = (-1, *[1] * (logs.ndim - axis - 1))
    if logs.ndim > 1:
        target, gradient = (
            target.unsqueeze(axis),
            gradient.unsqueeze(axis) if reduction == _NONE else gradient,
        )
    if reduction == _MEAN:
        gradient = gradient / total_weight
    if weight is not None:
        gradient = gradient * weight.view(by_class)
    classes = torch.arange(logs.shape[axis], device=logs.device).view(by_class)
    return torch.where((classes == target) & (target != ignored), -gradient, 0)


def _replication_pad_backward(gradient: Tensor, x: Tensor, amounts: list[int]) -> Tensor:
    """`amounts` has a pair for each axis, from the last backwards."""
    for axis, before in zip(reversed(range(x.ndim)), amounts[::2], strict=False):
        sources = (torch.arange(gradient.shape[axis], device=x.device) - before).clamp(0, x.shape[axis] - 1)
        zeros = gradient.new_zeros(replaced(gradient.shape, axis, x.shape[axis]))
        gradient = zeros.index_add(axis, sources, gradient)
    return gradient


def _slice_backward(gradient: Tensor, shape: list[int], dim: int, start: int, end: int, step: int) -> Tensor:
    """Padding is a view, while writing into zeros takes launches."""
    if step != 1 or not gradient.numel():
        return gradient.new_zeros(shape).slice_scatter(gradient, dim, start, end, step)
    before = start if start >= 0 else torch.sym_max(start + shape[dim], 0)
    after = shape[dim] - before - gradient.shape[dim]
    return F.pad(gradient, [0, 0] * (len(shape) - 1 - dim % len(shape)) + [before, after])


def _select_backward(gradient: Tensor, shape: list[int], dim: int, index: int) -> Tensor:
    return _slice_backward(gradient.unsqueeze(dim), shape, dim, index, shape[dim], 1)
