"""Checks the indices whose effect outlasts a call, as those into a KV cache do.

Out of range, a write is dropped and a read of integers gives 0. A state would keep that error unseen, so the
run fails. A read of floats needs no check, as it gives NaN.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from ferrule.composites.checks import any_outside
from ferrule.from_torch.forms.scalars import READS, Scalar
from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.symbolic.symbols import size_of
from ferrule.from_torch.tensors import depends_on_data
from ferrule.net import Builder, Value

_READING = ("gather", "index", "index_select", "select")
# These take an axis and an index that may not be negative. The other ops count from the end.
_UNSIGNED = (
    "gather",
    "index_select",
    "index_add",
    "index_copy",
    "index_reduce",
    "scatter",
    "scatter_add",
    "scatter_reduce",
)
_KEEP_NUMBERS = (*READS, "clone", "expand", "select", "slice", "squeeze", "unsqueeze", "view")


def may_miss(node: fx.Node) -> bool:
    """Whether it takes an index that only a run knows to be in range."""
    return any(_unproved_indices(node))


def misses(net: Builder, node: fx.Node, look_up: Callable[[fx.Node], Any]) -> Iterator[Value]:
    """Scalars that are true if an index is out of range. Constant indices are checked at import."""
    for source, size in _unproved_indices(node):
        index = look_up(source)
        if isinstance(index, Selection):
            index = index.filled(0)
        elif isinstance(index, Scalar):
            index = index.value
        if isinstance(index, Value) and not net.is_within(index, size_of(size)):
            yield any_outside(net, index, size_of(size), from_end=_name(node) not in _UNSIGNED)


def _name(node: fx.Node) -> str:
    op = node.target
    return op._opname if isinstance(op, OpOverload) and op.namespace == "aten" else ""


def _unproved_indices(node: fx.Node) -> Iterator[tuple[fx.Node, Any]]:
    """Each with the size of its axis. A selection checks the indices into it itself."""
    if _name(node) in _READING and node.meta["val"].dtype not in (torch.int32, torch.int64):
        return
    for axis, index in _indices(node):
        table = node.all_input_nodes[0].meta["val"]
        size = table.numel() if axis is None else (table.shape or [1])[axis]
        if isinstance(index, fx.Node) and not depends_on_data(size) and not _is_wrapped(index, size):
            yield index, size


def _indices(node: Any) -> Iterator[tuple[int | None, Any]]:
    """Each with its axis, or with None if it counts all the elements."""
    match _name(node):
        case name if name in (*_UNSIGNED, "select"):
            yield node.args[1:3]
        case "select_scatter":
            yield node.args[2:4]
        case "put":
            yield None, node.args[1]
        case "index" | "index_put" | "_unsafe_index_put":
            axis = 0
            for index in node.args[1]:
                if index is not None and index.meta["val"].dtype in (torch.bool, torch.uint8):
                    axis += index.meta["val"].ndim
                else:
                    yield axis, index
                    axis += 1


def _is_wrapped(index: Any, size: Any) -> bool:
    """Whether it is a remainder that fits the axis, as in a ring buffer."""
    while _name(index) in _KEEP_NUMBERS:
        index = index.args[0]
    divisor = index.args[1] if _name(index) == "remainder" else None
    return isinstance(divisor, int) and isinstance(size, int) and 0 < divisor <= size
