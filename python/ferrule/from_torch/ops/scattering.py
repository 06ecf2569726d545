"""Ops that write at positions which a tensor gives."""

from ferrule.composites.axes import replaced
from ferrule.composites.indexing import on_every_axis
from ferrule.composites.scattering import write
from ferrule.from_torch.ops.arithmetic import scaled
from ferrule.from_torch.ops.indexing import unsigned_positions
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Operand, Value
from ferrule.net.shapes import require


@translates("index_put", "_unsafe_index_put")
def _index_put(call: Call, x: Value, indices: list[Value | None], source: Value, accumulate: bool) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if all(index.dtype.is_integer for index in given.values()):
        return write(x, call.positions(indices), call.promote(source), "sum" if accumulate else None)
    is_fill = len(given) == source.size == 1 and not accumulate
    require(is_fill, "a mask must be the only index, and must be assigned one value")
    ((axis, mask),) = given.items()
    mask = call.net.reshape(mask, mask.shape + (1,) * (x.rank - axis - mask.rank))
    return call.net.select(mask, call.net.reshape(call.promote(source), ()), x)


@translates("scatter.src", "scatter.value", "scatter_add")
def _scatter(call: Call, x: Value, dim: int, index: Value, source: Operand) -> Value:
    require(x.rank > 0, "scalars are not supported")
    indices = on_every_axis(x, unsigned_positions(call, index, x.shape[dim]), dim)
    if isinstance(source, Value) and source.rank:
        source = call.net.slice(source, [0] * source.rank, index.shape)
    return write(x, indices, call.promote(source), "sum" if call.name == "scatter_add" else None)


@translates("index_add", "index_copy")
def _write_slices(call: Call, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    x = call.net.reshape(x, x.shape or [1])
    indices = [*[None] * (dim % x.rank), unsigned_positions(call, index, x.shape[dim])]
    source = call.net.reshape(source, replaced(x.shape, dim, *index.shape))
    kind = "sum" if call.name == "index_add" else None
    return call.net.reshape(write(x, indices, call.promote(scaled(call, source, alpha)), kind), call.shape)
