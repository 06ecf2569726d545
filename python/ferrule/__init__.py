"""Compiles PyTorch and ONNX models into CUDA graphs."""

from ferrule import registration as _registration
from ferrule.api import compile, load
from ferrule.compiled import CompiledModel
from ferrule.errors import (
    CompileError,
    DeviceError,
    Error,
    GradientError,
    InputError,
    ModelError,
    UnsupportedError,
)

__all__ = [
    "CompileError",
    "CompiledModel",
    "DeviceError",
    "Error",
    "GradientError",
    "InputError",
    "ModelError",
    "UnsupportedError",
    "compile",
    "load",
]

_registration.register_backend()
