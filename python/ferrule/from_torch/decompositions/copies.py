"""Ops that give a view's elements as a copy."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ferrule.from_torch.decompositions.table import decomposes

aten = torch.ops.aten


def _copy_of(view: Callable[..., Any]) -> Callable[..., Any]:
    def copied(*args: Any) -> Any:
        return pytree.tree_map(lambda x: x.clone(memory_format=torch.contiguous_format), view(*args))

    return copied


decomposes(aten.view_copy.default)(_copy_of(Tensor.reshape))
decomposes(aten.narrow_copy.default)(_copy_of(Tensor.narrow))
decomposes(aten.permute_copy.default)(_copy_of(Tensor.permute))
decomposes(aten.unbind_copy.int)(_copy_of(Tensor.unbind))
