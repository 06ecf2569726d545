"""Moves between the caller's tensors, of NumPy or PyTorch, and the bytes of a port."""

import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array, DType

# A NumPy array or a torch.Tensor. PyTorch is never imported for a caller who has not done so.
Tensor: TypeAlias = Any
# Where results go: a torch.device, or None for NumPy.
Place: TypeAlias = Any

# PyTorch and NumPy cannot exchange these types, so they pass as integers of the same size.
_AS_BITS = {DType.bf16: "int16", DType.f8e4m3: "uint8", DType.f8e5m2: "uint8"}


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_being_recorded(tensor: Tensor) -> bool:
    """Whether it belongs to a CUDA graph under capture, and so has no elements yet."""
    return is_cuda(place_of([tensor])) and sys.modules["torch"].cuda.is_current_stream_capturing()


def is_cuda(place: Place) -> bool:
    return place is not None and place.type == "cuda"


def place_of(tensors: Iterable[Tensor]) -> Place:
    """The GPU if any tensor is there, else PyTorch's CPU if any is PyTorch's."""
    place = None
    for tensor in tensors:
        if is_torch(tensor):
            if tensor.is_cuda:
                return tensor.device
            place = tensor.device
    return place


def torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.long_name)


def type_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.") if is_torch(tensor) else str(tensor.dtype.name)


def as_tensor(what: str, value: object) -> Tensor:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if not is_torch(value):
        raise InputError(f"{what} must be a NumPy array or a torch.Tensor, got {type(value).__name__}")
    tensor: Tensor = value
    if tensor.layout is not sys.modules["torch"].strided or not (tensor.is_cuda or tensor.is_cpu):
        raise InputError(
            f"{what} must be dense and on the CPU or a GPU, got {tensor.layout} on {tensor.device}"
        )
    return tensor


def to_stored(tensor: Tensor, dtype: DType) -> Array:
    """The tensor's bytes on the host, in row-major order. They may be the tensor's own."""
    if not is_torch(tensor):
        return dtype.encode(tensor)
    tensor = tensor.detach().cpu().resolve_neg()
    if dtype in _AS_BITS:
        tensor = tensor.view(getattr(sys.modules["torch"], _AS_BITS[dtype]))
    return np.asarray(tensor.numpy(), order="C").view(dtype.storage)


def from_stored(stored: Array, dtype: DType, place: Place) -> Tensor:
    if place is None:
        return dtype.decode(stored)
    bits = stored.view(_AS_BITS[dtype]) if dtype in _AS_BITS else stored
    return sys.modules["torch"].from_numpy(bits).view(torch_dtype(dtype)).to(place)


def float8_type(tensor: Tensor) -> DType | None:
    """The tensor's element type, if it is one of the float8 types."""
    return next((each for each in DType if each.is_float8 and each.long_name == type_name(tensor)), None)


def to_torch(array: Array) -> Tensor:
    """It shares the array's memory."""
    dtype = float8_type(array)
    return from_stored(array, dtype, "cpu") if dtype else sys.modules["torch"].as_tensor(array, device="cpu")


def is_writable(tensor: Tensor) -> bool:
    """A broadcast is not, as its elements share their memory."""
    if not is_torch(tensor):
        return isinstance(tensor, np.ndarray) and tensor.flags.writeable
    return all(stride or size <= 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def overwrite(target: Tensor, source: Tensor) -> None:
    if is_torch(target):
        target.detach().copy_(source.detach() if is_torch(source) else to_torch(source))
    elif is_torch(source):
        target[...] = (source.float() if source.is_floating_point() else source).numpy(force=True)
    else:
        target[...] = source


def share_memory(a: Tensor, b: Tensor) -> bool:
    """Whether they have an element in common. Slices of one tensor that only interleave have none."""
    return bool(np.shares_memory(_addresses(a), _addresses(b)))


def _addresses(tensor: Tensor) -> Array:
    """An array at the tensor's addresses, which must not be read. A GPU shares the host's address space."""
    if not is_torch(tensor):
        return np.asarray(tensor)
    size = tensor.element_size()
    strides = tuple(stride * size for stride in tensor.stride())
    interface = {"shape": (*tensor.shape,), "strides": strides, "typestr": f"|V{size}", "version": 3}
    return np.asarray(
        SimpleNamespace(__array_interface__=interface | {"data": (tensor.data_ptr() or 1, True)})
    )
