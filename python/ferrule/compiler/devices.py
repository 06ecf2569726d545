"""Chooses the device that a model is compiled for and runs on."""

import ctypes
import functools
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from ferrule.errors import DeviceError, InputError
from ferrule.storage.tensors import Place, is_cuda

_KINDS = ("auto", "cuda", "sim", "reference")


@dataclass(frozen=True)
class Device:
    # "cuda", "sim" or "reference".
    kind: str
    # The index of the GPU that the model is for. It decides the target, and is where tuning runs.
    gpu: int


def choose_device(kind: str, place: Place) -> Device:
    """`place` is where the model's tensors are. Only "auto" falls back to the simulator."""
    kind = str(kind)  # It may be a torch.device.
    if kind not in _KINDS:
        raise InputError(f"device must be one of {_KINDS}, got '{kind}'")
    if kind in ("auto", "cuda"):
        if (reason := why_no_gpu()) is None:
            kind = "cuda"
        elif kind == "cuda":
            raise DeviceError(f"there is no GPU: {reason}")
        else:
            warnings.warn(f"running on the simulator; there is no GPU: {reason}", stacklevel=4)
            kind = "sim"
    return Device(kind, _choose_gpu(place))


@functools.cache
def why_no_gpu() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the CUDA driver cannot be loaded"
    count = ctypes.c_int()
    if code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return f"the CUDA driver reports error {code}"
    return None if count.value else "the CUDA driver sees no device"


def torch_on_gpu() -> Any:
    """PyTorch, if the program uses the GPU through it."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def _choose_gpu(place: Place) -> int:
    """The index of the GPU of `place`, else of PyTorch's current one, else of the first."""
    if is_cuda(place):
        return int(place.index)
    return int(torch.cuda.current_device()) if (torch := torch_on_gpu()) else 0
