"""PyTorch's element types, layouts and data, in Ferrule's terms."""

from typing import Any

import torch
from torch import Tensor

from ferrule.errors import ModelError
from ferrule.imported import Order
from ferrule.net import Array, DType, Shape

_DTYPES = {getattr(torch, dtype.long_name): dtype for dtype in DType}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def element_type(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        names = ", ".join(each.long_name for each in DType)
        raise ModelError(f"the element type {str(dtype).removeprefix('torch.')} is not one of {names}")
    return _DTYPES[dtype]


def torch_type(dtype: DType) -> torch.dtype:
    result: torch.dtype = getattr(torch, dtype.long_name)
    return result


def describe(tensor: Any) -> tuple[Shape, DType]:
    """The type of a real or traced tensor."""
    if not isinstance(tensor, Tensor) or not all(isinstance(size, int) for size in tensor.shape):
        raise ModelError("a shape or a Python number depends on the data")
    if tensor.layout is not torch.strided:
        raise ModelError(f"the layout {tensor.layout} is not dense")
    return tuple(tensor.shape), element_type(tensor.dtype)


def is_empty(traced: Any) -> bool:
    return (
        isinstance(traced, Tensor)
        and all(isinstance(size, int) for size in traced.shape)
        and not traced.numel()
    )


def to_array(tensor: Tensor) -> Array:
    if tensor.is_meta:
        raise ModelError("a tensor on the meta device has no values")
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def memory_order(tensor: Tensor) -> Order | None:
    """How a channels-last tensor lies in memory. Any other is taken as row-major."""
    layout = _CHANNELS_LAST.get(tensor.ndim)
    if layout is None or tensor.is_contiguous() or not tensor.is_contiguous(memory_format=layout):
        return None
    return (0, *range(2, tensor.ndim), 1)
