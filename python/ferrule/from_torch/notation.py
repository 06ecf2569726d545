"""Reads `dynamic_shapes`, in the notation of `torch.export`."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree

from ferrule.dimensions import Axis
from ferrule.errors import InputError
from ferrule.from_torch.program import Arguments

_UNBOUNDED = 2**62


@dataclass(frozen=True)
class Declared:
    """A varying axis of an input. Without `axis`, the trace decides which dimension it has."""

    axis: Axis | None
    least: int | None = None
    most: int | None = None


def finite(bound: Any) -> int | None:
    return int(bound) if bound is not None and bound < _UNBOUNDED else None


def read_notation(module: nn.Module, examples: Arguments, dynamic_shapes: Any) -> list[dict[int, Declared]]:
    """The varying axes of each tensor among the arguments."""
    args, kwargs = examples
    if hasattr(dynamic_shapes, "dynamic_shapes"):  # A ShapesCollection, or AdditionalInputs.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
    try:
        named = dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise InputError(f"the example inputs do not fit the model: {error}") from None
    arguments = named if isinstance(dynamic_shapes, Mapping) else list(named.values())
    return list(_read(arguments, dynamic_shapes, "dynamic_shapes"))


def _read(value: Any, entry: Any, where: str) -> Iterator[dict[int, Declared]]:
    if isinstance(value, Tensor):
        yield _read_tensor(value, entry, where)
        return
    children, tree = pytree.tree_flatten(value, is_leaf=lambda each: each is not value)
    if tree.is_leaf():
        if entry is not None:
            raise InputError(f"{where} must be None, as only the axes of tensors can vary")
        return
    keys = list(value) if isinstance(value, Mapping) else list(range(len(children)))
    if isinstance(entry, tuple | list) and not isinstance(value, Mapping):
        entry = dict(enumerate(entry))
    if entry is not None and not (isinstance(entry, Mapping) and set(entry) == set(keys)):
        raise InputError(f"{where} needs one entry for each of {keys}, got {entry!r}")
    for key, child in zip(keys, children, strict=True):
        yield from _read(child, entry and entry[key], f"{where}[{key!r}]")


def _read_tensor(tensor: Tensor, entry: Any, where: str) -> dict[int, Declared]:
    if isinstance(entry, tuple | list) and len(entry) == tensor.ndim:
        entry = dict(enumerate(entry))
    axes = range(-tensor.ndim, tensor.ndim)
    if entry is not None and not (isinstance(entry, Mapping) and all(axis in axes for axis in entry)):
        raise InputError(f"{where} must describe the axes of a tensor of rank {tensor.ndim}, got {entry!r}")
    declared = {}
    for axis, dim in (entry or {}).items():
        if isinstance(dim, Dim):
            root = getattr(dim, "root", dim)
            extent = getattr(dim, "fn", int)
            scaled = Axis(root.__name__, int(extent(1) - extent(0)), int(extent(0)))
            declared[axis % tensor.ndim] = Declared(scaled, root.min, finite(root.max))
        elif isinstance(dim, type(Dim.AUTO)):
            if dim.type is not Dim.STATIC.type:
                declared[axis % tensor.ndim] = Declared(None, dim.min, finite(dim.max))
        elif dim is not None and dim != tensor.shape[axis]:
            raise InputError(f"{where}[{axis}] must be a Dim, None or {tensor.shape[axis]}, got {dim!r}")
    return declared
