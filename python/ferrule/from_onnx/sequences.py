"""Sequences of tensors. Their lengths and positions must be known at import, so they cost nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ferrule.composites.axes import replaced
from ferrule.from_onnx.node import Node
from ferrule.from_onnx.slicing import parts_of
from ferrule.from_onnx.symbolic import Symbolic
from ferrule.from_onnx.tensors import Tensor, as_value
from ferrule.net import Shape, Value, shapes
from ferrule.net.extent import ceil_div, minimum
from ferrule.net.shapes import require

Items: TypeAlias = tuple[Tensor, ...]


def _position(n: Node, index: int, count: int, last: int) -> int:
    """It is `last` by default, and at most."""
    (given,) = n.ints(index, [last])
    position = given + count if given < 0 else given
    require(0 <= position <= last, f"the position {given} is out of range for a sequence of {count}")
    return position


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    if isinstance(x, Symbolic):
        return replace(x, shape=shape)
    return x.builder.reshape(x, shape) if isinstance(x, Value) else x.reshape([*map(int, shape)])


def _empty(n: Node) -> Items:
    n.ignore("dtype")
    return ()


def _split(n: Node) -> Items:
    x = n.value(0) if n.known(0) is None else n.constant(0)
    axis, sizes = shapes.axis(n.attribute("axis"), len(x.shape)), n.sizes(1, [1])
    if not (n.has(1) and n.tensor(1).shape):
        require(sizes[0] > 0, "the parts must not be empty")
        count = int(ceil_div(x.shape[axis], sizes[0]))
        sizes = [minimum(sizes[0], x.shape[axis] - index * sizes[0]) for index in range(count)]
    if n.flag("keepdims") or n.has(1):
        return tuple(parts_of(n, x, axis, sizes))
    return tuple(_reshaped(part, tuple(replaced(x.shape, axis))) for part in parts_of(n, x, axis, sizes))


def _insert(n: Node, items: Items) -> Items:
    place = _position(n, 2, len(items), len(items))
    return (*items[:place], n.tensor(1), *items[place:])


def _erase(n: Node, items: Items) -> Items:
    place = _position(n, 1, len(items), len(items) - 1)
    return items[:place] + items[place + 1 :]


def _concat(n: Node, items: Items) -> Tensor:
    require(len(items) > 0, "the sequence is empty")
    adds_axis = n.flag("new_axis")
    axis = shapes.axis(n.attribute("axis"), len(items[0].shape) + adds_axis)
    if adds_axis:
        items = tuple(_reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in items)
    arrays = [x for x in items if isinstance(x, np.ndarray)]
    if len(arrays) == len(items):
        require(len({array.dtype for array in arrays}) == 1, "its items differ in type")
        return np.concatenate(arrays, axis)
    return n.b.concat([as_value(n.b, x) for x in items if x.size != 0], axis)


MAKERS: dict[str, Callable[[Node], Items]] = {
    "SequenceConstruct": lambda n: tuple(map(n.tensor, range(n.input_count))),
    "SequenceEmpty": _empty,
    "SplitToSequence": _split,
}
# These get the items of their first input apart from the node.
READERS: dict[str, Callable[[Node, Items], Tensor | Items]] = {
    "ConcatFromSequence": _concat,
    "SequenceAt": lambda n, items: items[_position(n, 1, len(items), len(items) - 1)],
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda _, items: np.array(len(items), np.int64),
}
