"""Translates PyTorch models to `net`, through `torch.export`."""

from ferrule.from_torch.expansions import expanded_ops
from ferrule.from_torch.family import import_family
from ferrule.from_torch.importer import import_module
from ferrule.from_torch.ops import supported_ops
from ferrule.from_torch.program import load_program

__all__ = ["expanded_ops", "import_family", "import_module", "load_program", "supported_ops"]
