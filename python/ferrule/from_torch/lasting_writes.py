"""Checks the indices of writes that outlast a call, as those into a KV cache do.

An index out of range writes nothing. A state would lose that value for good, so the run fails.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx

from ferrule.composites.checks import any_outside
from ferrule.from_torch.forms.scalars import READS, Scalar
from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.symbolic.symbols import size_of
from ferrule.from_torch.tensors import depends_on_data
from ferrule.net import Builder, Value

_COUNT_FROM_THE_END = ("index_put", "select_scatter")
_COUNT_FROM_THE_START = (
    "index_add",
    "index_copy",
    "index_reduce",
    "scatter",
    "scatter_add",
    "scatter_reduce",
)
_KEEP_NUMBERS = (*READS, "clone", "expand", "select", "slice", "squeeze", "unsqueeze", "view")


def may_miss(node: fx.Node) -> bool:
    """Whether it writes at an index that only a run knows to be in range."""
    return any(_unproved_indices(node))


def misses(net: Builder, write: fx.Node, look_up: Callable[[fx.Node], Any]) -> Iterator[Value]:
    """Scalars that are true if an index is out of range. Constant indices are checked at import."""
    for node, size in _unproved_indices(write):
        index = look_up(node)
        if isinstance(index, Selection):
            index = index.filled(0)
        elif isinstance(index, Scalar):
            index = index.value
        if isinstance(index, Value):
            yield any_outside(net, index, size_of(size), from_end=_name(write) in _COUNT_FROM_THE_END)


def _name(node: fx.Node) -> str:
    return getattr(node.target, "_opname", "")


def _unproved_indices(write: fx.Node) -> Iterator[tuple[fx.Node, Any]]:
    """Each with the size of its axis. A selection checks the indices into it itself."""
    for axis, index in _indices(write):
        size = (write.meta["val"].shape or [1])[axis]
        if isinstance(index, fx.Node) and not depends_on_data(size) and not _is_wrapped(index, size):
            yield index, size


def _indices(write: Any) -> Iterator[tuple[int, Any]]:
    """Each with its axis."""
    if _name(write) in _COUNT_FROM_THE_START:
        yield write.args[1:3]
    elif _name(write) == "select_scatter":
        yield write.args[2:4]
    elif _name(write) == "index_put":
        axis = 0
        for index in write.args[1]:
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
