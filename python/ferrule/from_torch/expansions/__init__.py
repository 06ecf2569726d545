"""Ops that are computed with simpler ones. Importing a module enters its ops in the table."""

from ferrule.from_torch.expansions import (  # noqa: F401
    bessel,
    chebyshev,
    distances,
    elementary,
    elimination,
    histograms,
    logarithms,
    order_statistics,
    products,
    reflections,
    regions,
    rotations,
    searching,
    segments,
    special,
    writing,
)
from ferrule.from_torch.expansions.table import EXPANSIONS

__all__ = ["EXPANSIONS", "expanded_ops"]


def expanded_ops() -> list[str]:
    """The ops that inference supports beyond those that are translated."""
    return sorted(EXPANSIONS)
