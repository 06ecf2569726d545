"""Ops that tell where a window's elements lie, or put them back: MaxPool's indices, MaxUnpool and Col2Im."""

import math
from collections.abc import Mapping
from typing import Any

from ferrule.composites.axes import replaced
from ferrule.composites.indexing import without_wrapping
from ferrule.composites.scattering import write
from ferrule.composites.windows import places_of_maxima, sliding
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import DType, Shape, Value, shapes
from ferrule.net.extent import equal, product


def _spread(x: Value, axis: int, stride: int) -> Value:
    """Puts `stride - 1` zeros after each element."""
    b = x.builder
    columns = b.reshape(x, replaced(x.shape, axis, x.shape[axis], 1))
    padded = b.pad(columns, [0] * columns.rank, replaced([0] * columns.rank, axis + 1, stride - 1))
    return b.reshape(padded, replaced(x.shape, axis, x.shape[axis] * stride))


def _col2im(n: Node) -> Value:
    b, x, image, block = n.b, n.value(0), n.sizes(1), n.ints(2)
    shapes.floats(n.op, x)
    count = len(image)
    strides, dilations = (n.attribute(name, [1] * count) for name in ("strides", "dilations"))
    pads = n.attribute("pads", [0] * 2 * count)
    columns = zip(image, block, dilations, strides, pads[:count], pads[count:], strict=True)
    windows = [shapes.Window(size, (taps - 1) * step + 1, *rest) for size, taps, step, *rest in columns]
    places, (batch, rows, blocks) = [window.count() for window in windows], x.shape
    n.require(equal(blocks, product(places)), f"the image has {places} blocks, but the input has {blocks!s}")
    y = b.reshape(x, (batch, rows // math.prod(block), *block, *places))
    for axis, stride in enumerate(strides, 2 + count):
        y = _spread(y, axis, stride)
    taps, pixels = _names("t", count), _names("i", count)
    reads = [
        f"{i} + {pad} - {step} * {t}" for i, pad, step, t in zip(pixels, pads, dilations, taps, strict=False)
    ]
    by = f"(n, c, {', '.join(pixels + taps)}) -> (n, c, {', '.join(taps + reads)})"
    return b.reduce("sum", b.remap(y, by, (*y.shape[:2], *image, *block), 0), range(-count, 0))


def _names(letter: str, count: int) -> list[str]:
    return [f"{letter}{axis}" for axis in range(count)]


def indices_of_maxima(x: Value, shape: Shape, options: Mapping[str, Any], is_column_major: bool) -> Value:
    """The flat index in `x` of each result of a MaxPool, which has these `shape` and `options`."""
    b, space = x.builder, [*map(int, x.shape[2:])]
    geometry = (options[name] for name in ("window", "stride", "padding", "dilation"))
    offsets = b.reshape(places_of_maxima(x, list(map(sliding, space, map(int, shape[2:]), *geometry))), shape)
    if is_column_major:
        rest, offsets = offsets, b.constant(0, DType.i64)
        for size in reversed(space):
            above = rest / size
            rest, offsets = above, offsets * size + (rest - above * size)
    images, channels = (b.iota((shape[axis], *[1] * (x.rank - 1 - axis)), 0, DType.i64) for axis in (0, 1))
    return (images * shape[1] + channels) * math.prod(space) + offsets


def _max_unpool(n: Node) -> Value:
    b, x, indices, window = n.b, n.value(0), n.value(1), n.attribute("kernel_shape")
    n.parameters(x.shape, indices=indices)
    count = len(window)
    pads = n.attribute("pads", [0] * 2 * count)
    windows = shapes.windows(x, window, n.attribute("strides"), pads[:count], pads[count:], None, False)
    shape = [*x.shape[:2], *(each.spread() for each in windows)]
    # Releases of the standard disagree on which of the two shapes the indices count in.
    n.require_equal(n.sizes(2, shape), shape, f"an output_shape other than {shape} is ambiguous")
    zeros = b.broadcast(b.constant(0, x.dtype), [product(shape)])
    return b.reshape(write(zeros, [without_wrapping(indices, zeros.size)], x), shape)


TRANSLATORS: dict[str, Translator] = {"Col2Im": _col2im, "MaxUnpool": _max_unpool}
