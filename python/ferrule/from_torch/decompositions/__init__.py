"""Ops in terms of others, where `torch.export` has no decomposition, or one that differs from the op itself.

Importing a module enters its ops in the table.
"""

from ferrule.from_torch.decompositions import (  # noqa: F401
    checks,
    copies,
    factories,
    gradients,
    indexing,
    losses,
    matrices,
    recurrent,
    sampling,
    transformer,
)
from ferrule.from_torch.decompositions.table import DECOMPOSITIONS

__all__ = ["DECOMPOSITIONS"]
