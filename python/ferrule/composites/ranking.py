"""Sorting. NaN is above every number."""

from ferrule.composites.axes import narrow
from ferrule.composites.indexing import on_every_axis, read
from ferrule.net import Extent, Size, Value


def top_k(x: Value, count: Size | None, axis: int, *, largest: bool) -> tuple[Value, Value]:
    """The first `count` elements in order, or all, and their indices. Of equal elements, the first wins."""
    if isinstance(count, Extent):
        indices = narrow(x.builder.argsort(x, axis, descending=largest), axis, 0, count)
    else:
        indices = x.builder.argsort(x, axis, descending=largest, count=count)
    return read(x, on_every_axis(x, indices, axis)), indices
