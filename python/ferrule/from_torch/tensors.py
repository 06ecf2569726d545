"""PyTorch's element types, layouts and data, in Ferrule's terms."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from ferrule.errors import ModelError
from ferrule.from_torch.sharing import identity
from ferrule.from_torch.symbolic.expressions import DEPENDS_ON_DATA
from ferrule.from_torch.symbolic.symbols import follows_from_sizes, size_of
from ferrule.net import Array, DType, Shape
from ferrule.net.deferred import Deferred
from ferrule.net.extent import at, dimensions_of
from ferrule.storage.tensors import float8_type, to_stored
from ferrule.translation.imported import Order

_DTYPES = {getattr(torch, dtype.long_name): dtype for dtype in DType}
_NO_VALUES = "a tensor on the meta device has no values"
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def tensors_of(values: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(values) if isinstance(leaf, Tensor)]


def element_type(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        names = ", ".join(each.long_name for each in DType)
        raise ModelError(f"the element type {str(dtype).removeprefix('torch.')} is not one of {names}")
    return _DTYPES[dtype]


def has_element_type(tensor: Tensor) -> bool:
    return tensor.dtype in _DTYPES


def torch_type(dtype: DType) -> torch.dtype:
    result: torch.dtype = getattr(torch, dtype.long_name)
    return result


@functools.cache
def saturates(float8: DType) -> bool:
    """Whether PyTorch's conversion to this type does, which depends on the type and on the release."""
    with _disable_current_modes():
        return bool(torch.tensor(math.inf, device="cpu").to(torch_type(float8)).float().isfinite())


def describe(tensor: Any) -> tuple[Shape, DType]:
    """The type of a real or traced tensor."""
    if not isinstance(tensor, Tensor):
        raise ModelError(DEPENDS_ON_DATA)
    shape = shape_of(tensor)
    if tensor.layout is not torch.strided:
        raise ModelError(f"the layout {tensor.layout} is not dense")
    return shape, element_type(tensor.dtype)


def shape_of(tensor: Tensor) -> Shape:
    return tuple(map(size_of, tensor.shape))


def depends_on_data(size: int | torch.SymInt) -> bool:
    return not (isinstance(size, int) or follows_from_sizes(size))


def is_empty(traced: Any) -> bool:
    """At all sizes."""
    return (
        isinstance(traced, Tensor) and not any(map(depends_on_data, traced.shape)) and 0 in shape_of(traced)
    )


def _hint(size: Any) -> Any:
    """A size from the data has none, but may have turned out to be a constant."""
    if isinstance(size, int):
        return size
    return size.node.maybe_as_int() if size.node.hint is None else size.node.hint


def as_traced(tensor: Tensor) -> Tensor:
    """A tensor without data that has its shape and strides, at the sizes at which it was traced."""
    numbers = ([*map(_hint, each)] for each in (tensor.shape, tensor.stride()))
    return torch.empty_strided(*numbers, dtype=tensor.dtype, device="meta")


def empty_like(traced: Tensor) -> Tensor:
    """The constant for a tensor that `is_empty`. An extent that varies has its default size."""
    shape = [at(size, {name: d.size for name, d in dimensions_of(size).items()}) for size in shape_of(traced)]
    return torch.empty(shape, dtype=traced.dtype, device="cpu")


def to_array(tensor: Tensor) -> Array:
    if tensor.is_meta:
        raise ModelError(_NO_VALUES)
    if dtype := float8_type(tensor):
        return to_stored(tensor, dtype)
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def deferred(tensor: Tensor) -> Deferred:
    """A weight stays where it is, and in its own type, until it is written."""
    if tensor.is_meta:
        raise ModelError(_NO_VALUES)
    dtype, detached = describe(tensor)[1], tensor.detach()
    return Deferred(tuple(tensor.shape), dtype, identity(tensor), lambda: to_stored(detached, dtype))


def memory_order(tensor: Tensor) -> Order | None:
    """How a channels-last tensor lies in memory. Any other is taken as row-major."""
    layout = _CHANNELS_LAST.get(tensor.ndim)
    if layout is None or tensor.is_contiguous() or not tensor.is_contiguous(memory_format=layout):
        return None
    return (0, *range(2, tensor.ndim), 1)
