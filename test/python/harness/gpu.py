"""Asks the CUDA driver for a GPU. PyTorch cannot tell, as its build may be for the CPU."""

import ctypes
import functools

# Makes a child process see no GPU on any machine.
HIDDEN = {"CUDA_VISIBLE_DEVICES": ""}


@functools.cache
def is_present():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
