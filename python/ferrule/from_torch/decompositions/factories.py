"""Ops that make a tensor from numbers alone."""

from typing import Any

import torch

from ferrule.from_torch.decompositions.table import decomposes


@decomposes(torch.ops.aten.linspace.default, torch.ops.aten.logspace.default)
def _kept_whole(*_args: Any, **_kwargs: Any) -> Any:
    """The op itself is then evaluated at import. PyTorch's decomposition rounds integers differently."""
    return NotImplemented
