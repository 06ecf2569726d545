"""Ops that read at positions which a tensor gives."""

from ferrule.composites.indexing import on_every_axis, read
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Value
from ferrule.net.shapes import require


@translates("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_for_gradients: object) -> Value:
    return read(table, call.positions([indices]))


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    x = call.net.reshape(x, x.shape or [1])
    return call.net.reshape(read(x, call.positions([*[None] * (dim % x.rank), indices])), call.shape)


@translates("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    require(all(i is None or i.dtype.is_integer for i in indices), "indexing by a mask is not supported")
    return read(x, call.positions(indices))


@translates("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, _sparse_grad: bool) -> Value:
    return read(x, call.positions(on_every_axis(x, index, dim)))
