"""Ops that write at positions which a tensor gives. Each element of the result looks up its writers."""

import math
from collections.abc import Sequence

import numpy as np

from ferrule.from_torch.ops.axes import along, replaced
from ferrule.from_torch.ops.indexing import Index, Rows, on_every_axis
from ferrule.from_torch.ops.reductions import LARGEST_EXACT_F32, reduce
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Array, DType, Operand, Value
from ferrule.net.shapes import require


def _known_writers(index: Array, size: int, accumulate: bool) -> Array:
    """For each of `size` rows, the places in `index` that name it, last first, and then -1."""
    flat = index.reshape(-1)
    places = np.argsort(flat, kind="stable")
    rows = flat[places]
    turns = np.searchsorted(rows, rows, "right") - 1 - np.arange(flat.size)
    writers = np.full((size, turns.max() + 1), -1)
    writers[rows, turns] = places
    return writers if accumulate else writers[:, :1]


def _unknown_writers(index: Value, size: int, accumulate: bool) -> Value:
    """Compares every row with every index, so the work grows with their product."""
    net = index.builder
    require(index.size <= LARGEST_EXACT_F32, f"{index.size} indices are too many")
    flat = net.reshape(net.cast(index, DType.i64), (1, -1))
    flat = net.select(net.compare("lt", flat, 0), flat + size, flat)
    names = net.compare("eq", flat, along(flat, 0, np.arange(size), DType.i64))
    writers = net.select(names, along(flat, 1, np.arange(index.size), DType.f32), -1)
    return net.cast(writers if accumulate else reduce("max", writers, [1]), DType.i32)


def _write(call: Call, x: Value, indices: Sequence[Index | None], source: Value, accumulate: bool) -> Value:
    """Of several writes to one element, the last stays, unless they accumulate."""
    net, rows = call.net, Rows.of(call, x, indices)
    table, axis, index = rows.table, rows.axis, rows.index
    size, written = table.shape[axis], replaced(table.shape, axis, *index.shape)
    require(math.prod(source.shape[: max(source.rank - len(written), 0)]) == 1, "the values do not fit")
    source = net.reshape(call.promote(source), source.shape[max(source.rank - len(written), 0) :])
    source = net.reshape(net.broadcast(source, written), replaced(table.shape, axis, -1))
    if isinstance(index, Value):
        writers = _unknown_writers(index, size, accumulate)
    else:
        writers = net.constant(_known_writers(index, size, accumulate), DType.i32)
    values = net.gather(source, writers, axis)
    exists = net.reshape(net.compare("ge", writers, 0), replaced([1] * table.rank, axis, *writers.shape))
    if accumulate:
        require(x.dtype is not DType.i1, "conditions cannot be accumulated")
        y = table + net.reshape(reduce("sum", net.select(exists, values, 0), [axis + 1]), table.shape)
    else:
        y = net.select(exists, values, net.reshape(table, values.shape))
    y = net.reshape(y, [x.shape[each] for each in rows.order])
    return net.transpose(y, [rows.order.index(each) for each in range(x.rank)])


@translates("index_put", "_unsafe_index_put")
def _index_put(call: Call, x: Value, indices: list[Value | None], source: Value, accumulate: bool) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if all(index.dtype.is_integer for index in given.values()):
        return _write(call, x, indices, source, accumulate)
    is_fill = len(given) == source.size == 1 and not accumulate
    require(is_fill, "a mask must be the only index, and must be assigned one value")
    ((axis, mask),) = given.items()
    mask = call.net.reshape(mask, mask.shape + (1,) * (x.rank - axis - mask.rank))
    return call.net.select(mask, call.net.reshape(call.promote(source), ()), x)


@translates("scatter.src", "scatter.value", "scatter_add")
def _scatter(call: Call, x: Value, dim: int, index: Value, source: Operand) -> Value:
    require(x.rank == index.rank, "scalars are not supported")
    if isinstance(source, Value) and source.rank:
        source = call.net.slice(source, [0] * source.rank, index.shape)
    return _write(call, x, on_every_axis(index, dim), call.promote(source), call.name == "scatter_add")
