"""Writing at positions which tensors give. Each element of the result looks up its writers."""

import math
from collections.abc import Sequence

import numpy as np

from ferrule.composites.axes import along, replaced
from ferrule.composites.indexing import Index, Rows, wrapped
from ferrule.composites.ranking import places
from ferrule.composites.reductions import NEUTRALS, STEPS, reduce
from ferrule.net import Array, DType, Value
from ferrule.net.shapes import require


def _known_writers(index: Array, size: int, accumulate: bool) -> Array:
    """For each of `size` rows, the places in `index` that name it, last first, and then -1."""
    flat = index.reshape(-1)
    order = np.argsort(flat, kind="stable")
    rows = flat[order]
    turns = np.searchsorted(rows, rows, "right") - 1 - np.arange(flat.size)
    writers = np.full((size, turns.max() + 1), -1)
    writers[rows, turns] = order
    return writers if accumulate else writers[:, :1]


def _unknown_writers(index: Value, size: int, accumulate: bool) -> Value:
    """Compares every row with every index, so the work grows with their product."""
    net = index.builder
    flat = net.reshape(wrapped(index, size), (1, -1))
    names = net.compare("eq", flat, along(flat, 0, np.arange(size), DType.i64))
    writers = net.select(names, places(flat, 1), -1)
    return net.cast(writers if accumulate else reduce("max", writers, [1]), DType.i32)


def write(x: Value, indices: Sequence[Index | None], source: Value, kind: str | None = None) -> Value:
    """`x` after `x[indices] = source`. Of several writes to one element, the last stays.

    With a `kind` of reduction, they are all combined with the element instead.
    """
    net, rows, accumulate = x.builder, Rows.of(x, indices), kind is not None
    table, axis, index = rows.table, rows.axis, rows.index
    size, written = table.shape[axis], replaced(table.shape, axis, *index.shape)
    extra = max(source.rank - len(written), 0)
    require(math.prod(source.shape[:extra]) == 1, "the values do not fit")
    source = net.reshape(source, source.shape[extra:])
    source = net.reshape(net.broadcast(source, written), replaced(table.shape, axis, -1))
    if isinstance(index, Value):
        writers = _unknown_writers(index, size, accumulate)
    else:
        writers = net.constant(_known_writers(index, size, accumulate), DType.i32)
    values = net.gather(source, writers, axis)
    exists = net.reshape(net.compare("ge", writers, 0), replaced([1] * table.rank, axis, *writers.shape))
    old = net.reshape(table, replaced(table.shape, axis, size, 1))
    if kind:
        require(x.dtype is not DType.i1, "conditions cannot be accumulated")
        combined = reduce(kind, net.select(exists, values, NEUTRALS.get(kind, old)), [axis + 1])
        y = net.binary(STEPS[kind], old, combined)
    else:
        y = net.select(exists, values, old)
    y = net.reshape(y, [x.shape[each] for each in rows.order])
    return net.transpose(y, [rows.order.index(each) for each in range(x.rank)])
