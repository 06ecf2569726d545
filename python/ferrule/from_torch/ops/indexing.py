"""Ops that read at positions which a tensor gives."""

import numpy as np

from ferrule.from_torch.ops.axes import along
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require


@translates("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_for_gradients: object) -> Value:
    return call.net.gather(table, indices, 0)


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    return call.net.reshape(call.net.gather(x, indices, dim), call.shape)


@translates("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    """The indexed axes merge into one: in their place if they are neighbours, else in front."""
    net = call.net
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(all(index.dtype.is_integer for index in given.values()), "indexing by a mask is not supported")
    axes = list(given)
    if len(axes) == 1:
        return net.gather(x, given[axes[0]], axes[0])
    merged = net.constant(0, DType.i64)
    for axis, index in given.items():
        wide, size = net.cast(index, DType.i64), x.shape[axis]
        merged = merged * size + net.select(net.compare("lt", wide, 0), wide + size, wide)
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    others = [axis for axis in range(x.rank) if axis not in given]
    sizes = [x.shape[axis] for axis in others]
    x = net.transpose(x, [*others[:place], *axes, *others[place:]])
    return net.gather(net.reshape(x, [*sizes[:place], -1, *sizes[place:]]), merged, place)


@translates("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, _sparse_grad: bool) -> Value:
    require(x.rank == index.rank > 0, "scalars are not supported")
    indices: list[Value | None] = [
        along(x, i, np.arange(size), DType.i64) for i, size in enumerate(index.shape)
    ]
    indices[dim] = index
    return _index(call, x, indices)
