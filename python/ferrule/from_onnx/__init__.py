"""Translates ONNX models to `net`."""

from ferrule.from_onnx.family import import_family
from ferrule.from_onnx.model import import_model
from ferrule.from_onnx.table import contributed_ops, supported_ops

__all__ = ["contributed_ops", "import_family", "import_model", "supported_ops"]
