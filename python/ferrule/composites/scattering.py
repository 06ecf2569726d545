"""Writing at positions which tensors give, by NumPy's rules."""

from collections.abc import Sequence

from ferrule.composites.axes import replaced
from ferrule.composites.indexing import Index, Rows, as_value
from ferrule.net import DType, Value
from ferrule.net.extent import equal, product
from ferrule.net.shapes import require


def write(x: Value, indices: Sequence[Index | None], source: Value, kind: str | None = None) -> Value:
    """`x` after `x[indices] = source`. Of several writes to one element, the last stays.

    With a `kind` of reduction, they are all combined with the element instead.
    """
    net, rows = x.builder, Rows.of(x, indices)
    table, axis, index = rows.table, rows.axis, rows.index
    written = replaced(table.shape, axis, *index.shape)
    extra = max(source.rank - len(written), 0)
    require(equal(product(source.shape[:extra]), 1) != 0, "the values do not fit")
    source = net.reshape(source, source.shape[extra:])
    source = net.reshape(net.broadcast(source, written), replaced(table.shape, axis, -1))
    require(not kind or x.dtype is not DType.i1, "conditions cannot be accumulated")
    y = net.scatter(table, net.reshape(as_value(net, index), [-1]), source, axis, combine=kind)
    y = net.reshape(y, [x.shape[each] for each in rows.order])
    return net.transpose(y, [rows.order.index(each) for each in range(x.rank)])
