"""Extents that are expressions of a model's dynamic dimensions."""

from ferrule.dimensions import Dimension
from ferrule.errors import CannotVaryError
from ferrule.net.extent.parsing import formula, parse
from ferrule.net.extent.size import (
    Extent,
    Size,
    at,
    bounds,
    ceil_div,
    condition,
    dimensions_of,
    ends_of,
    equal,
    is_static,
    maximum,
    minimum,
    negation,
    product,
    symbol,
    truth,
    witness,
)

__all__ = [
    "CannotVaryError",
    "Dimension",
    "Extent",
    "Size",
    "at",
    "bounds",
    "ceil_div",
    "condition",
    "dimensions_of",
    "ends_of",
    "equal",
    "formula",
    "is_static",
    "maximum",
    "minimum",
    "negation",
    "parse",
    "product",
    "symbol",
    "truth",
    "witness",
]
