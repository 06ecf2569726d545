"""Ops that read at positions which a tensor gives. Only in `x[indices]` do they count from the end."""

from functools import partial

import numpy as np

from ferrule.composites.indexing import Index, read, read_elements, without_wrapping
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Size, Value
from ferrule.net.shapes import require


def unsigned_positions(call: Call, index: Value, size: Size) -> Index:
    """For an op in which PyTorch takes a negative index for an error."""
    return without_wrapping(call.known.get(index, index), size)


@translates("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_for_gradients: object) -> Value:
    return read(table, [unsigned_positions(call, indices, table.shape[0])])


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    x = call.net.reshape(x, x.shape or [1])
    positions = unsigned_positions(call, indices, x.shape[dim])
    return call.net.reshape(read(x, [*[None] * (dim % x.rank), positions]), call.shape)


@translates("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    require(
        all(i is None or (i.dtype.is_integer and not i.dtype.is_byte) for i in indices),
        "indexing by a mask is not supported",
    )
    return read(x, call.positions(indices))


@translates("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, _sparse_grad: bool) -> Value:
    x, index = (call.net.reshape(each, each.shape or [1]) for each in (x, index))
    picked = read_elements(x, call.known.get(index, index), dim, partial(without_wrapping, size=x.shape[dim]))
    return call.net.reshape(picked, call.shape)


@translates("one_hot")
def _one_hot(call: Call, classes: Value, _count: int) -> Value:
    """A class that does not exist gives zeros. PyTorch itself evaluates constant classes, and checks them."""
    net = call.net
    every_class = net.constant(np.arange(int(call.shape[-1])), classes.dtype)
    return call.promote(net.compare("eq", net.reshape(classes, (*classes.shape, 1)), every_class))
