"""Ops that choose elements by index."""

import math

import numpy as np

from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Array, Builder, DType, Value, shapes
from ferrule.net.shapes import require


def along(b: Builder, entries: Array, axis: int, rank: int, dtype: DType) -> Value:
    """A constant that varies only along `axis` of a tensor of `rank` dimensions."""
    return b.constant(entries.reshape([-1] + [1] * (rank - axis - 1)), dtype)


def part(b: Builder, x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    starts, shape, steps = [0] * x.rank, list(x.shape), [1] * x.rank
    starts[axis], shape[axis], steps[axis] = start, count, step
    return b.slice(x, starts, shape, steps)


def take(b: Builder, x: Value, indices: Array, axis: int) -> Value:
    """A gather at known indices, as a view where they follow a simple rule."""
    size = x.shape[axis]
    require(indices.size > 0, "empty tensors are not supported")
    check_range(indices, size)
    flat = indices.reshape(-1).astype(np.int64) % size
    count = np.arange(flat.size)
    step = int(flat[1] - flat[0]) if flat.size > 1 else 1
    repeats = max(flat.size // size, 1)
    if step and np.array_equal(flat, flat[0] + step * count):
        y = part(b, x, axis, int(flat[0]), flat.size, step)
    elif np.array_equal(flat, count // repeats):
        names = [f"i{i}" for i in range(x.rank)]
        reads = [f"{name} floordiv {repeats}" if i == axis else name for i, name in enumerate(names)]
        shape = (*x.shape[:axis], flat.size, *x.shape[axis + 1 :])
        y = b.remap(x, f"({', '.join(names)}) -> ({', '.join(reads)})", shape)
    else:
        y = b.gather(x, b.constant(flat, DType.i32 if size < 2**31 else DType.i64), axis)
    return b.reshape(y, x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def check_range(indices: Array | None, size: int) -> None:
    if indices is not None:
        inside = bool(((-size <= indices) & (indices < size)).all())
        require(inside, f"an index is out of range for a dimension of {size}")


def _from_start(b: Builder, indices: Value, size: int) -> Value:
    indices = b.cast(indices, DType.i64)
    return b.select(b.compare("lt", indices, 0), indices + size, indices)


def _gather(n: Node) -> Value:
    x, known = n.value(0), n.known(1)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    return n.b.gather(x, n.value(1), axis) if known is None else take(n.b, x, known, axis)


def gather_elements(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    offsets = _from_start(b, indices, x.shape[axis]) * math.prod(x.shape[axis + 1 :])
    for other, (size, count) in enumerate(zip(x.shape, indices.shape, strict=True)):
        if other != axis and count > 1:
            require(count <= size, f"the indices are larger than the data along axis {other}")
            offsets += along(b, np.arange(count) * math.prod(x.shape[other + 1 :]), other, x.rank, DType.i64)
    return b.gather(b.reshape(x, [-1]), _unless_outside(b, offsets, indices, x.shape[axis], x.size))


def _unless_outside(b: Builder, rows: Value, indices: Value, size: int, beyond: int) -> Value:
    """An index out of range must leave the flattened table too, and not read another row of it."""
    wide = b.cast(indices, DType.i64)
    return b.select(b.compare("ge", wide, -size) & b.compare("lt", wide, size), rows, beyond)


def _gather_elements(n: Node) -> Value:
    x, indices = n.values()
    axis = shapes.axis(n.attribute("axis"), x.rank)
    check_range(n.known(1), x.shape[axis])
    return gather_elements(n.b, x, indices, axis)


def _gather_nd(n: Node) -> Value:
    x, indices = n.values()
    batches, known = n.attribute("batch_dims"), n.known(1)
    require(x.shape[:batches] == indices.shape[:batches], "the batch dimensions differ")
    count, depth = math.prod(x.shape[:batches]), indices.shape[-1]
    tuples = n.b.reshape(indices, (count, -1, depth))
    rows = along(n.b, np.arange(count), 0, 3, DType.i64)
    for place in range(depth):
        size = x.shape[batches + place]
        check_range(None if known is None else known[..., place], size)
        column = part(n.b, tuples, 2, place, 1)
        rows = _unless_outside(n.b, rows * size + _from_start(n.b, column, size), column, size, x.size)
    table = n.b.reshape(x, (-1, *x.shape[batches + depth :]))
    return n.b.gather(table, n.b.reshape(rows, indices.shape[:-1]))


def _one_hot(n: Node) -> Value:
    indices, (depth,), values = n.value(0), n.ints(1), n.value(2)
    axis = shapes.axis(n.attribute("axis"), indices.rank + 1)
    spread = n.b.reshape(_from_start(n.b, indices, depth), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    hot = n.b.compare("eq", spread, along(n.b, np.arange(depth), axis, spread.rank, DType.i64))
    return n.b.select(hot, part(n.b, values, 0, 1, 1), part(n.b, values, 0, 0, 1))


def _trilu(n: Node) -> Value:
    x = n.value(0)
    rows, columns = (along(n.b, np.arange(size), i, 2, DType.i64) for i, size in enumerate(x.shape[-2:]))
    diagonal = n.b.reshape(n.value(1), ()) if n.has(1) else 0
    return n.b.select(n.b.compare("ge" if n.flag("upper") else "le", columns - rows, diagonal), x, 0)


TRANSLATORS: dict[str, Translator] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Trilu": _trilu,
}
