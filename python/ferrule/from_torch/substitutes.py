"""PyTorch's own functions that read a tensor's elements on the host, written so that they can be traced.

Where the original would raise an error, the substitute gives NaN.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules import transformer
from torch.overrides import TorchFunctionMode

from ferrule.from_torch.decompositions.recurrent import true_lstm_states
from ferrule.from_torch.detection import any_number_of_boxes
from ferrule.from_torch.scalar_indices import get_item, set_item


def _gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a reduction")
    var = var if isinstance(var, Tensor) else torch.full_like(input, var)
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim != input.ndim:
        raise ValueError("var is of incorrect size")
    # The bound does not stop the gradient.
    var = torch.where(var < 0, math.nan, torch.where(var < eps, var - var.detach() + eps, var))
    losses = 0.5 * (var.log() + (input - target) ** 2 / var)
    losses = losses + 0.5 * math.log(2 * math.pi) if full else losses
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def _cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    x = torch.atleast_2d(input) if input.is_floating_point() else torch.atleast_2d(input).float()
    weights = x.new_ones(x.shape[1])
    for given in fweights, aweights:
        weights = weights if given is None else torch.where(given < 0, math.nan, weights * given)
    total = weights.sum()
    freedom = total - correction * (1 if aweights is None else (weights * aweights).sum() / total)
    centred = x - (x * weights).sum(1, keepdim=True) / total
    return torch.squeeze(centred @ (centred * weights).T / freedom.clamp(min=0))


def _corrcoef(input: Tensor) -> Tensor:
    covariance = _cov(input)
    if not covariance.ndim:
        return covariance / covariance
    deviations = covariance.diagonal().sqrt()
    return (covariance / deviations[:, None] / deviations).clamp(-1, 1)


def _combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    chosen = torch.tensor([*choose(range(len(input)), r)], dtype=torch.int64, device=input.device)
    return input.index_select(0, chosen.flatten()).view((len(chosen), r) if r else (0,))


def _take(input: Tensor, index: Tensor) -> Tensor:
    return input.flatten()[index.flatten()].view(index.shape)


def _assert_async(input: Tensor, *_message: str, **_named: str) -> None:
    """The tracer would keep it as an op that nothing reads, and not as a condition."""
    torch._check(input.bool().item())


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    Tensor.__getitem__: get_item,
    Tensor.__setitem__: set_item,
    F.gaussian_nll_loss: _gaussian_nll_loss,
    torch._assert_async: _assert_async,
    torch.combinations: _combinations,
    torch.cov: _cov,
    Tensor.cov: _cov,
    torch.corrcoef: _corrcoef,
    Tensor.corrcoef: _corrcoef,
    torch.take: _take,
    Tensor.take: _take,
}


class _Substituting(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _SUBSTITUTES.get(function, function)(*args, **(kwargs or {}))


def _is_said_to_be_causal(
    _mask: Tensor | None, is_causal: bool | None = None, _size: int | None = None
) -> bool:
    """`nn.Transformer` compares its mask with the causal one only to choose a kernel."""
    return is_causal is True


@contextlib.contextmanager
def substituted() -> Iterator[None]:
    with (
        mock.patch.object(transformer, "_detect_is_causal_mask", _is_said_to_be_causal),
        true_lstm_states(),
        any_number_of_boxes(),
        _Substituting(),
    ):
        yield
