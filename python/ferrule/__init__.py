"""Compiles PyTorch and ONNX models into CUDA graphs."""

from ferrule import registration as _registration
from ferrule.api import compile, compile_generator, compile_training, load, loop
from ferrule.errors import (
    CompileError,
    DeviceError,
    Error,
    GradientError,
    InputError,
    ModelError,
    UnsupportedError,
)
from ferrule.execution.compiled import CompiledModel
from ferrule.generation.generator import TextGenerator
from ferrule.kernels import Buffer, Launch, register_kernel
from ferrule.profiling import KernelTime, MemoryUse, Profile
from ferrule.quantization.report import QuantizationReport, QuantizedLayer
from ferrule.training.step import TrainingStep

__all__ = [
    "Buffer",
    "CompileError",
    "CompiledModel",
    "DeviceError",
    "Error",
    "GradientError",
    "InputError",
    "KernelTime",
    "Launch",
    "MemoryUse",
    "ModelError",
    "Profile",
    "QuantizationReport",
    "QuantizedLayer",
    "TextGenerator",
    "TrainingStep",
    "UnsupportedError",
    "compile",
    "compile_generator",
    "compile_training",
    "load",
    "loop",
    "register_kernel",
]

_registration.register_backend()
