"""Ops that read or write by index."""

import numpy as np

from ferrule.composites.axes import along, counting, narrow, replaced, take
from ferrule.composites.indexing import Index, counters, on_every_axis, read, read_elements, wrapped
from ferrule.composites.scattering import write
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Array, DType, Extent, Value, shapes
from ferrule.net.extent import condition, product
from ferrule.net.shapes import require

_REDUCTIONS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}
_CACHES = ("linear", "circular")


def _indices(n: Node) -> Value | Array:
    known = n.known(1)
    return n.value(1) if known is None else known


def _element_indices(n: Node) -> list[Index]:
    x = n.value(0)
    return on_every_axis(x, _indices(n), shapes.axis(n.attribute("axis"), x.rank))


def _gather_elements(n: Node) -> Value:
    return read_elements(n.value(0), _indices(n), n.attribute("axis"), lambda index: index)


def _tuple_indices(n: Node) -> list[Index]:
    """One index for each place in the tuples, which lie along the last axis."""
    tuples = _indices(n)
    require(len(tuples.shape) > 0 and tuples.size != 0, "the indices must not be a scalar, or empty")
    if isinstance(tuples, Value):
        return [take(tuples, -1, place) for place in range(tuples.shape[-1])]
    return [tuples[..., place] for place in range(tuples.shape[-1])]


def _gather(n: Node) -> Value:
    x, indices = n.value(0), _indices(n)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    return n.b.gather(x, indices, axis) if isinstance(indices, Value) else take(x, axis, indices)


def _gather_nd(n: Node) -> Value:
    x, indices, batches = n.value(0), _tuple_indices(n), n.attribute("batch_dims")
    n.require_equal(x.shape[:batches], indices[0].shape[:batches], "the batch dimensions differ")
    return read(x, [*counters(indices[0].shape)[:batches], *indices])


def _scatter(n: Node) -> Value:
    x, updates = n.value(0), n.value(2)
    indices = _tuple_indices(n) if n.op == "ScatterND" else _element_indices(n)
    n.parameters(
        shapes.broadcast(*(index.shape for index in indices)) + x.shape[len(indices) :], updates=updates
    )
    if n.overruns.is_before_state:
        for index, size in zip(indices, x.shape, strict=False):
            n.overruns.note_write(index, size, from_end=True)
    return write(x, indices, updates, _REDUCTIONS[n.choice("reduction", list(_REDUCTIONS))])


def _one_hot(n: Node) -> Value:
    indices, (depth,), values = n.value(0), n.sizes(1), n.value(2)
    axis = shapes.axis(n.attribute("axis"), indices.rank + 1)
    spread = n.b.reshape(wrapped(indices, depth), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    if isinstance(depth, Extent):
        classes = n.b.iota(replaced([1] * spread.rank, axis, depth), axis, DType.i64)
    else:
        classes = along(spread, axis, np.arange(depth), DType.i64)
    hot = n.b.compare("eq", spread, classes)
    return n.b.select(hot, narrow(values, 0, 1, 1), narrow(values, 0, 0, 1))


def _trilu(n: Node) -> Value:
    x = n.value(0)
    require(x.rank >= 2, f"the input needs two dimensions, got {x.rank}")
    rows, columns = (counting(x, axis, DType.i64) for axis in (-2, -1))
    diagonal = n.b.reshape(n.value(1), ()) if n.has(1) else 0
    return n.b.select(n.b.compare("ge" if n.flag("upper") else "le", columns - rows, diagonal), x, 0)


def _counter(x: Value, axis: int, rank: int) -> Value:
    """The index along one of the first `rank` axes of `x`."""
    return x.builder.iota(replaced([1] * rank, axis, x.shape[axis]), axis, DType.i64)


def _reverse_sequence(n: Node) -> Value:
    b, x, lengths = n.b, n.value(0), n.value(1)
    time, batch = n.choice("time_axis", (0, 1)), n.choice("batch_axis", (1, 0))
    require(time != batch, "time_axis and batch_axis must differ")
    n.parameters((x.shape[batch],), sequence_lens=lengths)
    lengths, steps = b.reshape(lengths, replaced([1, 1], batch, -1)), _counter(x, time, 2)
    indices = {time: b.select(b.compare("lt", steps, lengths), lengths - 1 - steps, steps)}
    return read(x, [indices.get(axis, _counter(x, batch, 2)) for axis in (0, 1)])


def _tensor_scatter(n: Node) -> Value:
    n.overruns.caches.add(cache := _next_cache(n))
    return cache


def _next_cache(n: Node) -> Value:
    """With the batch and the axes after it taken as one with the sequence, a single list has all places."""
    net, cache, update = n.b, n.value(0), n.value(1)
    axis = shapes.axis(n.attribute("axis"), cache.rank)
    length, written = cache.shape[axis], update.shape[: axis + 1]
    n.require(axis > 0 and condition("<=", written[-1], length), "the updates do not fit the cache")
    n.parameters(tuple(replaced(cache.shape, axis, written[-1])), update=update)
    places = net.iota([written[-1]], 0, DType.i64)
    if n.has(2):
        n.parameters(cache.shape[:1], write_indices=n.value(2))
        places += net.reshape(n.value(2), [-1, *[1] * axis])
    if n.choice("mode", _CACHES) == "circular":
        places = wrapped(net.rem(places, length), length)
    elif n.has(2) and (starts := n.known(2)) is not None:
        fits = starts.min() >= 0 and condition("<=", int(starts.max()) + written[-1], length)
        n.require(fits, "a write index is out of range for the cache")
    elif n.has(2):
        n.overruns.note_write(places, length, from_end=False)
    is_inside = net.compare("ge", places, 0) & net.compare("lt", places, length)
    if places.size == written[-1]:
        return net.scatter(cache, net.reshape(net.select(is_inside, places, length), [-1]), update, axis)
    lines = net.reshape(net.iota([product(written[:-1])], 0, DType.i64), [*written[:-1], 1])
    places = net.select(is_inside, lines * length + places, lines.size * length)
    table, rows = (net.reshape(x, [-1, *x.shape[axis + 1 :]]) for x in (cache, update))
    return net.reshape(net.scatter(table, net.reshape(places, [-1]), rows), cache.shape)


TRANSLATORS: dict[str, Translator] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
    "TensorScatter": _tensor_scatter,
    "Trilu": _trilu,
}
