"""Writes models in the `net` dialect."""

from ferrule.net.branching import branches
from ferrule.net.builder import Builder
from ferrule.net.dtype import Array, DType
from ferrule.net.extent import Extent, Size
from ferrule.net.network import Network, Port
from ferrule.net.value import Operand, Shape, Value

__all__ = [
    "Array",
    "Builder",
    "DType",
    "Extent",
    "Network",
    "Operand",
    "Port",
    "Shape",
    "Size",
    "Value",
    "branches",
]
