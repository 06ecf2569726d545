"""Chooses the device that a model is compiled for and runs on."""

import ctypes
import functools
import sys
from typing import Any

from ferrule.storage.tensors import Place, is_cuda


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


def choose_gpu(place: Place) -> int:
    """The index of the GPU of `place`, else of PyTorch's current one, else of the first."""
    if is_cuda(place):
        return int(place.index)
    return int(torch.cuda.current_device()) if (torch := torch_on_gpu()) else 0
