"""Tensors that share memory, so that changing one changes the other."""

from collections.abc import Hashable, Iterator, Mapping

import torch
from torch import Tensor

from ferrule.net import Value


def _span(tensor: Tensor) -> range:
    """The addresses from its first byte to its last. Empty if it has no data."""
    if tensor.is_meta or tensor.layout is not torch.strided or not tensor.numel() or not tensor.data_ptr():
        return range(0)
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (reach + 1) * tensor.element_size())


def identity(tensor: Tensor) -> Hashable:
    """Equal for tensors that have the same elements in the same memory."""
    span = _span(tensor)
    return (tensor.device, span.start, tensor.dtype, tensor.shape, tensor.stride()) if span else id(tensor)


def overlapping(tensors: Mapping[str, Tensor]) -> Iterator[tuple[str, str]]:
    """Pairs of names. Each tensor that overlaps another is in at least one."""
    spans = sorted(((_span(x), name) for name, x in tensors.items() if _span(x)), key=lambda p: p[0].start)
    end, reaching = 0, ""
    for span, name in spans:
        if span.start < end:
            yield reaching, name
        if span.stop > end:
            end, reaching = span.stop, name


def find_owner(tensor: Tensor, owners: Mapping[str, Tensor]) -> str | None:
    """The name of a tensor that this one overlaps, and if possible lies within."""
    own = _span(tensor)
    spans = {name: span for name, x in owners.items() if own and (span := _span(x))}
    met = [name for name, span in spans.items() if span.start < own.stop and own.start < span.stop]
    return next(
        (name for name in met if own[0] in spans[name] and own[-1] in spans[name]), next(iter(met), None)
    )


def view_of(weight: Value, owner: Tensor, tensor: Tensor) -> Value | None:
    """`tensor`, as a view of the weight that stands for `owner`. None if it is no plain view of it."""
    if identity(tensor) == identity(owner):
        return weight
    order = sorted(range(owner.ndim), key=lambda axis: -owner.stride()[axis])
    own, whole = _span(tensor), _span(owner)
    is_within = own[0] in whole and own[-1] in whole
    if not (is_within and tensor.dtype == owner.dtype and owner.permute(order).is_contiguous()):
        return None
    net, indices = weight.builder, [f"d{axis}" for axis in range(tensor.ndim)]
    terms = [f"{index} * {stride}" for index, stride in zip(indices, tensor.stride(), strict=True)]
    offset = " + ".join([*terms, str((own.start - whole.start) // tensor.element_size())])
    flat = net.reshape(net.transpose(weight, order), [-1])
    return net.remap(flat, f"({', '.join(indices)}) -> ({offset})", tensor.shape)
