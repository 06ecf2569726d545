"""Ops that rearrange a tensor, or describe it."""

import math

import numpy as np

from ferrule.composites.axes import take
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor, code_of, numpy_type
from ferrule.net import DType, Value, shapes


def _shape(n: Node) -> Tensor:
    return np.array(n.tensor(0).shape[n.attribute("start") : n.attribute("end")], np.int64)


def _eye_like(n: Node) -> Tensor:
    x = n.tensor(0)
    rows, columns = x.shape
    return np.eye(rows, columns, n.attribute("k"), numpy_type(n.attribute("dtype", code_of(x))))


def _reshape(n: Node) -> Value:
    x, literal_zero = n.value(0), n.flag("allowzero")
    return n.b.reshape(x, [size if size or literal_zero else x.shape[i] for i, size in enumerate(n.ints(1))])


def _flatten(n: Node) -> Value:
    x = n.value(0)
    return n.b.reshape(x, (math.prod(x.shape[: n.attribute("axis")]), -1))


def _squeeze(n: Node) -> Value:
    x = n.value(0)
    axes = shapes.axes(n.ints(1, [i for i, size in enumerate(x.shape) if size == 1]), x.rank)
    return n.b.reshape(x, [size for i, size in enumerate(x.shape) if i not in axes])


def _unsqueeze(n: Node) -> Value:
    x, axes = n.value(0), n.ints(1)
    shape = list(x.shape)
    for axis in sorted(shapes.axes(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return n.b.reshape(x, shape)


def _transpose(n: Node) -> Value:
    x = n.value(0)
    return n.b.transpose(x, n.attribute("perm", range(x.rank)[::-1]))


def _expand(n: Node) -> Value:
    x = n.value(0)
    return n.b.broadcast(x, shapes.broadcast(x.shape, tuple(n.ints(1))))


def _tile(n: Node) -> Value:
    x = n.value(0)
    pairs = list(zip(n.ints(1), x.shape, strict=True))
    indices = [f"i{axis}" for axis in range(x.rank)]
    reads = [i if times == 1 else f"{i} mod {size}" for i, (times, size) in zip(indices, pairs, strict=True)]
    return n.b.remap(x, f"({', '.join(indices)}) -> ({', '.join(reads)})", [math.prod(p) for p in pairs])


def _concat(n: Node) -> Value:
    return n.b.concat([n.value(i) for i in range(n.input_count) if n.tensor(i).size], n.attribute("axis"))


def _pad(n: Node) -> Value:
    x, counts = n.value(0), n.ints(1)
    axes = shapes.axes(n.ints(3, range(x.rank)), x.rank)
    low, high = [0] * x.rank, [0] * x.rank
    for axis, before, after in zip(axes, counts[: len(axes)], counts[len(axes) :], strict=True):
        low[axis], high[axis] = before, after
    mode = n.choice("mode", ("constant", "reflect", "edge", "wrap"))
    given = n.has(2) and n.tensor(2).size > 0
    if mode != "constant":
        x = n.b.pad(x, [min(count, 0) for count in low], [min(count, 0) for count in high])
        for axis in axes:
            widths = (max(low[axis], 0), max(high[axis], 0))
            x = take(x, axis, np.pad(np.arange(x.shape[axis]), widths, mode))
        return x
    if not given:
        return n.b.pad(x, low, high)
    fill = n.known(2)
    if fill is not None and x.dtype.is_float:
        return n.b.pad(x, low, high, float(fill.item()))
    inside = n.b.pad(n.b.constant(np.broadcast_to(True, x.shape), DType.i1), low, high)
    return n.b.select(inside, n.b.pad(x, low, high), n.b.reshape(n.value(2), ()))


def _depth_to_space(n: Node) -> Value:
    x, block = n.value(0), n.attribute("blocksize")
    batch, _, height, width = x.shape
    if n.choice("mode", ("DCR", "CRD")) == "DCR":
        y = n.b.transpose(n.b.reshape(x, (batch, block, block, -1, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        y = n.b.transpose(n.b.reshape(x, (batch, -1, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    return n.b.reshape(y, (batch, -1, height * block, width * block))


def _space_to_depth(n: Node) -> Value:
    x, block = n.value(0), n.attribute("blocksize")
    batch, channels, height, width = x.shape
    y = n.b.reshape(x, (batch, channels, height // block, block, width // block, block))
    order = (0, 3, 5, 1, 2, 4) if n.choice("mode", ("DCR", "CRD")) == "DCR" else (0, 1, 3, 5, 2, 4)
    return n.b.reshape(n.b.transpose(y, order), (batch, -1, height // block, width // block))


TRANSLATORS: dict[str, Translator] = {
    "Concat": _concat,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "EyeLike": _eye_like,
    "Flatten": _flatten,
    "Identity": lambda n: n.value(0),
    "Pad": _pad,
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda n: np.array(n.tensor(0).size, np.int64),
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
