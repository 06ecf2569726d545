"""Ops that rearrange a tensor, or describe it."""

from typing import Any, cast

import numpy as np

from ferrule.composites.axes import take
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.regions import decide
from ferrule.from_onnx.symbolic import known
from ferrule.from_onnx.tensors import Tensor, as_value, code_of, dtype_of, filled, numpy_type
from ferrule.net import DType, Extent, Size, Value, shapes
from ferrule.net.extent import condition, equal, is_static, maximum, minimum, product


def _shape(n: Node) -> Tensor:
    sizes = n.tensor(0).shape[n.attribute("start") : n.attribute("end")]
    return known(sizes, (len(sizes),))


def _eye_like(n: Node) -> Tensor:
    x, diagonal = n.tensor(0), n.attribute("k")
    code, shape = n.attribute("dtype", code_of(x)), x.shape
    if is_static(shape):
        rows, columns = shape
        return np.eye(rows, columns, diagonal, numpy_type(code))
    offsets = n.b.iota(shape, 1, DType.i64) - n.b.iota(shape, 0, DType.i64)
    return n.b.cast(n.b.compare("eq", offsets, diagonal), dtype_of(code))


def _reshape(n: Node) -> Value:
    """A size that varies stands for itself, so it must not become one of the numbers with another meaning."""
    x, literal_zero, sizes = n.value(0), n.flag("allowzero"), n.sizes(1)
    for axis, size in enumerate(sizes):
        if isinstance(size, Extent) and not literal_zero:
            copies_itself = equal(x.shape[axis], 0) if axis < x.rank else 0
            n.b.assume(maximum(condition(">", size, 0), copies_itself))
    return n.b.reshape(x, [size if size != 0 or literal_zero else x.shape[i] for i, size in enumerate(sizes)])


def _flatten(n: Node) -> Value:
    x, axis = n.value(0), n.attribute("axis")
    return n.b.reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))


def _squeeze(n: Node) -> Value:
    x = n.value(0)
    if n.has(1):
        axes = shapes.axes(n.ints(1), x.rank)
    else:
        axes = [axis for axis, size in enumerate(x.shape) if decide(n.b, equal(size, 1))]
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
    """Of two extents that vary, the result has the one asked for, so that the other is held to it."""
    x, wanted = n.value(0), tuple(n.sizes(1))
    pair = (x.shape, wanted) if is_static(wanted) else (wanted, x.shape)
    return n.b.broadcast(x, shapes.broadcast(*pair))


def _tile(n: Node) -> Value:
    x = n.value(0)
    pairs = list(zip(n.sizes(1), x.shape, strict=True))
    shape = [times * size for times, size in pairs]
    if not is_static([size for times, size in pairs if times != 1]):
        columns = n.b.reshape(x, [each for size in x.shape for each in (1, size)])
        return n.b.reshape(n.b.broadcast(columns, [each for pair in pairs for each in pair]), shape)
    indices = [f"i{axis}" for axis in range(x.rank)]
    reads = [i if times == 1 else f"{i} mod {size}" for i, (times, size) in zip(indices, pairs, strict=True)]
    return n.b.remap(x, f"({', '.join(indices)}) -> ({', '.join(reads)})", shape)


def _concat(n: Node) -> Value:
    inputs = [n.value(i) for i in range(n.input_count) if n.tensor(i).size != 0]
    return n.b.concat(inputs, n.attribute("axis"))


def _extended(x: Value, axis: int, before: Size, after: Size, mode: str) -> Value:
    """Padded with its own elements."""
    b, size = x.builder, x.shape[axis]
    if before == after == 0:
        return x
    if is_static(sizes := [size, before, after]):
        return take(x, axis, np.pad(np.arange(sizes[0]), (sizes[1], sizes[2]), cast("Any", mode)))
    b.assume(condition(">", size, 0))
    places = b.iota([before + size + after], 0, start=-before)
    if mode == "edge":
        return b.gather(x, b.min(b.max(places, 0), size - 1), axis)
    if mode == "wrap":
        return b.gather(x, b.rem(b.rem(places, size) + size, size), axis)
    period = maximum(2 * size - 2, 1)
    phases = b.rem(b.abs(places), period)
    return b.gather(x, b.min(phases, period - phases), axis)


def _pad(n: Node) -> Value:
    x, counts = n.value(0), n.sizes(1)
    axes = shapes.axes(n.ints(3, range(x.rank)), x.rank)
    low, high = list[Size]([0] * x.rank), list[Size]([0] * x.rank)
    for axis, before, after in zip(axes, counts[: len(axes)], counts[len(axes) :], strict=True):
        low[axis], high[axis] = before, after
    mode = n.choice("mode", ("constant", "reflect", "edge", "wrap"))
    given = n.has(2) and n.tensor(2).size > 0
    if mode != "constant":
        x = n.b.pad(x, [minimum(count, 0) for count in low], [minimum(count, 0) for count in high])
        for axis in axes:
            x = _extended(x, axis, maximum(low[axis], 0), maximum(high[axis], 0), mode)
        return x
    if not given:
        return n.b.pad(x, low, high)
    fill = n.known(2)
    if fill is not None and x.dtype.is_float:
        return n.b.pad(x, low, high, float(fill.item()))
    inside = n.b.pad(as_value(n.b, filled(n.b, x.shape, True)), low, high)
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
    "Size": lambda n: known([n.tensor(0).size], ()),
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
