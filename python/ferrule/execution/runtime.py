"""ferrule/runtime.h through ctypes."""

from __future__ import annotations

import ctypes
import enum
import functools
import os
import struct
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule.compiler import installation
from ferrule.dimensions import Dimension, Sizes
from ferrule.errors import DeviceError
from ferrule.net import Array, DType

if TYPE_CHECKING:
    from torch import Tensor

Description = tuple[int, tuple[int, ...], int]
Code = enum.IntEnum(
    "Code", "OK INVALID_ARGUMENT BAD_FILE NO_DEVICE OUT_OF_MEMORY DEVICE_ERROR INTERNAL_ERROR", start=0
)
Role = enum.IntEnum("Role", "INPUT OUTPUT WEIGHT", start=0)
ElementType = enum.IntEnum(
    "ElementType",
    {
        "F32": 0,
        "F16": 1,
        "BF16": 2,
        "BOOL": 3,
        "I32": 4,
        "I64": 6,
        "I8": 7,
        "U8": 8,
        "F8E4M3": 9,
        "F8E5M2": 10,
    },
)
_DTYPES: dict[int, DType] = {
    ElementType.F32: DType.f32,
    ElementType.I8: DType.i8,
    ElementType.U8: DType.ui8,
    ElementType.F16: DType.f16,
    ElementType.BF16: DType.bf16,
    ElementType.BOOL: DType.i1,
    ElementType.I32: DType.i32,
    ElementType.I64: DType.i64,
    ElementType.F8E4M3: DType.f8e4m3,
    ElementType.F8E5M2: DType.f8e5m2,
}


class Status(ctypes.Structure):
    _fields_ = (("code", c_int), ("message", c_char_p))


class TensorInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


class DimInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), *((name, c_int64) for name in ("least", "most", "multiple", "size")))


class Weight(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("data", c_void_p), ("bytes", c_size_t))


SIGNATURES = {
    "model_load": (c_char_p, POINTER(c_void_p)),
    "model_destroy": (c_void_p,),
    "model_tensor_count": (c_void_p, c_int, POINTER(c_size_t)),
    "model_tensor_info": (c_void_p, c_int, c_size_t, POINTER(TensorInfo)),
    "model_dim_count": (c_void_p, POINTER(c_size_t)),
    "model_dim_info": (c_void_p, c_size_t, POINTER(DimInfo)),
    "model_workspace_size": (c_void_p, POINTER(c_size_t)),
    "model_set_weights": (c_void_p, POINTER(Weight), c_size_t),
    "instance_create": (c_void_p, c_void_p, c_size_t, POINTER(c_void_p)),
    "instance_destroy": (c_void_p,),
    "instance_set_dim": (c_void_p, c_char_p, c_int64),
    "instance_tensor_info": (c_void_p, c_int, c_size_t, POINTER(TensorInfo)),
    "instance_bind": (c_void_p, c_int, c_char_p, c_void_p, c_size_t),
    "instance_bind_dlpack": (c_void_p, c_int, c_char_p, c_void_p),
    "instance_own_memory": (c_void_p, c_int, c_char_p, POINTER(c_void_p)),
    "instance_set_input": (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p),
    "instance_get_output": (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p),
    "instance_set_state": (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p),
    "instance_get_state": (c_void_p, c_char_p, c_void_p, c_size_t, c_void_p),
    "instance_reset_states": (c_void_p, c_void_p),
    "instance_signal": (c_void_p, c_char_p, c_void_p),
    "instance_capture": (c_void_p,),
    "instance_launch": (c_void_p, c_void_p),
    "instance_launch_on": (c_void_p, c_char_p, c_size_t, c_void_p),
    "instance_launch_kernels": (c_void_p, c_void_p),
}


class StatusError(DeviceError):
    def __init__(self, status: Status) -> None:
        super().__init__(status.message.decode(errors="replace"))
        self.code = Code(status.code)


@functools.cache
def _function(name: str) -> Any:
    function = getattr(ctypes.CDLL(str(installation.find("lib/libferrule_runtime.so"))), f"ferrule_{name}")
    function.argtypes, function.restype = SIGNATURES[name], Status
    return function


def call(name: str, *arguments: object) -> None:
    status = _function(name)(*arguments)
    if status.code:
        raise StatusError(status)


def _tensors(function: str, handle: c_void_p, role: Role, count: int) -> dict[str, Description]:
    info, tensors = TensorInfo(), {}
    for index in range(count):
        call(function, handle, role, index, byref(info))
        tensors[info.name.decode()] = (info.dtype, tuple(info.shape[: info.rank]), info.bytes)
    return tensors


class Model:
    def __init__(self, path: os.PathLike[str] | str) -> None:
        self.handle = c_void_p()
        call("model_load", os.fsencode(path), byref(self.handle))

    def close(self) -> None:
        call("model_destroy", self.handle)
        self.handle = c_void_p()

    def tensors(self, role: Role) -> dict[str, Description]:
        """(dtype, shape, bytes) by name, at the default sizes."""
        count = c_size_t()
        call("model_tensor_count", self.handle, role, byref(count))
        return _tensors("model_tensor_info", self.handle, role, count.value)

    def dimensions(self) -> dict[str, Dimension]:
        count, info, dimensions = c_size_t(), DimInfo(), {}
        call("model_dim_count", self.handle, byref(count))
        for index in range(count.value):
            call("model_dim_info", self.handle, index, byref(info))
            name = info.name.decode()
            dimensions[name] = Dimension(name, info.least, info.most, info.size, info.multiple)
        return dimensions

    @property
    def workspace_size(self) -> int:
        size = c_size_t()
        call("model_workspace_size", self.handle, byref(size))
        return size.value

    def set_weights(self, arrays: dict[str, Array]) -> None:
        weights = [Weight(name.encode(), array.ctypes.data, array.nbytes) for name, array in arrays.items()]
        call("model_set_weights", self.handle, (Weight * len(weights))(*weights), len(weights))


class Instance:
    """Device memory is given as torch CUDA tensors, host memory as NumPy arrays."""

    def __init__(self, model: Model, workspace: Tensor | None = None) -> None:
        self.handle = c_void_p()
        self._output_count, self.weights = len(model.tensors(Role.OUTPUT)), model.tensors(Role.WEIGHT)
        self._outputs: dict[str, Description] | None = None
        self._port_count = len(model.tensors(Role.INPUT)) + self._output_count
        self._pack = struct.Struct(f"{self._port_count}P").pack
        call("instance_create", model.handle, *_span(workspace), byref(self.handle))

    def close(self) -> None:
        call("instance_destroy", self.handle)
        self.handle = c_void_p()

    def set_sizes(self, sizes: Sizes) -> None:
        """Bind again afterwards, and set again each input whose shape has changed."""
        self._outputs = None
        for name, size in sizes.items():
            call("instance_set_dim", self.handle, name.encode(), size)

    @property
    def outputs(self) -> dict[str, Description]:
        """At the present sizes."""
        if self._outputs is None:
            self._outputs = _tensors("instance_tensor_info", self.handle, Role.OUTPUT, self._output_count)
        return self._outputs

    def bind(self, role: Role, name: str, tensor: Tensor | None) -> None:
        call("instance_bind", self.handle, role, name.encode(), *_span(tensor))

    def own_memory(self, role: Role, name: str) -> int:
        """The address of memory that has room for the largest sizes, and never moves."""
        address = c_void_p()
        call("instance_own_memory", self.handle, role, name.encode(), byref(address))
        return address.value or 0

    def set_input(self, name: str, array: Array, stream: int | None = None) -> None:
        call("instance_set_input", self.handle, name.encode(), array.ctypes.data, array.nbytes, stream)

    def get_output(self, name: str, stream: int | None = None) -> Array:
        """bf16 comes as its bits, in uint16."""
        return self._read("instance_get_output", name, self.outputs[name], stream)

    def set_state(self, name: str, array: Array, stream: int | None = None) -> None:
        call("instance_set_state", self.handle, name.encode(), array.ctypes.data, array.nbytes, stream)

    def get_state(self, name: str, stream: int | None = None) -> Array:
        """Reads a plain weight too."""
        return self._read("instance_get_state", name, self.weights[name], stream)

    def signal(self, name: str, event: int | None) -> None:
        call("instance_signal", self.handle, name.encode(), event)

    def capture(self) -> None:
        call("instance_capture", self.handle)

    def launch(self, stream: int | None = None) -> None:
        call("instance_launch", self.handle, stream)

    def launch_on(self, addresses: Iterable[int], stream: int | None = None) -> None:
        """Binds each input and then each output first."""
        call("instance_launch_on", self.handle, self._pack(*addresses), self._port_count, stream)

    def launch_kernels(self, stream: int | None = None) -> None:
        call("instance_launch_kernels", self.handle, stream)

    def _read(self, function: str, name: str, info: Description, stream: int | None) -> Array:
        dtype, shape, _ = info
        array = np.empty(shape, _DTYPES[dtype].storage)
        call(function, self.handle, name.encode(), array.ctypes.data, array.nbytes, stream)
        return array


def _span(tensor: Tensor | None) -> tuple[int | None, int]:
    return (None, 0) if tensor is None else (tensor.data_ptr(), tensor.nbytes)
