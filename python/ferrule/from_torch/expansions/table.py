"""The table from ATen op to expansion.

An expansion computes an op with simpler ones, in PyTorch. It takes every argument of the op's schema in
order, and raises `ModelError` for a variant that it does not implement. Unlike a decomposition, it is used
only if an operand depends on an input or a weight, so PyTorch's own op still computes the constants. It does
not make the op available for training.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ferrule.from_torch.ops.table import Translator, enter_into

EXPANSIONS: dict[str, Callable[..., Any]] = {}


def expands(*names: str) -> Callable[[Translator], Translator]:
    return enter_into(EXPANSIONS, *names)


def in_f32(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Converts the tensors to f32 first. Each result of an expansion is converted to the op's own type."""

    @functools.wraps(formula)
    def widened(*arguments: Any) -> Any:
        return formula(*pytree.tree_map_only(Tensor, Tensor.float, arguments))

    return widened


def as_tensor(x: Tensor | float) -> Tensor:
    return x if isinstance(x, Tensor) else torch.full((), x, dtype=torch.float32)
