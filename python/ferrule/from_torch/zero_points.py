"""Which tensors of a `state_dict` are zero points that the compiler should know.

It multiplies bytes only if zero points are in a byte's range, and needs no correction for one that is 0.
"""

from collections.abc import Container, Iterator

import torch
from torch import Tensor, fx

from ferrule.from_torch.tensors import has_element_type

_CONVERSIONS = ("quantized_decomposed.quantize_per_", "quantized_decomposed.dequantize_per_")
_ZERO_POINT = 2


def gains_as_constant(placeholder: fx.Node, tensor: Tensor, needed: Container[fx.Node]) -> bool:
    if not _is_zero_point(placeholder, needed) or tensor.is_meta or not has_element_type(tensor):
        return False
    if tensor.dtype in (torch.int8, torch.uint8):
        return not tensor.any()
    return not tensor.float().frac().any()


def _is_zero_point(node: fx.Node, needed: Container[fx.Node]) -> bool:
    """Whether that is its only use, perhaps after views and casts."""

    def uses() -> Iterator[bool]:
        for user in filter(needed.__contains__, node.users):
            if str(user.target).startswith(_CONVERSIONS):
                yield [place for place, each in enumerate(user.args) if each is node] == [_ZERO_POINT]
            else:
                yield user.all_input_nodes == [node] and _is_zero_point(user, needed)

    return set(uses()) == {True}
