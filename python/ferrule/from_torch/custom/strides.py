"""Puts a value's elements where a tensor with some strides has them, for a kernel that is told those."""

import itertools
import math
from collections.abc import Callable

from torch import Tensor, fx
from torch.multiprocessing.reductions import StorageWeakRef

from ferrule.net import Builder, Value
from ferrule.net.shapes import require


class Strided:
    def __init__(self, net: Builder, like: Tensor) -> None:
        self._net, self._shape, strides = net, tuple(like.shape), like.stride()
        self._is_plain = like.is_contiguous()
        # Along an axis with no stride, there is only one element.
        self._own = [size if stride else 1 for size, stride in zip(self._shape, strides, strict=True)]
        self._order = sorted(range(like.ndim), key=lambda axis: (self._own[axis] == 1, -strides[axis]))
        axes = [axis for axis in self._order if self._own[axis] > 1]
        self._sizes = [*(self._own[axis] for axis in axes), 1]
        steps = [*(strides[axis] for axis in axes), 1]
        # Each axis is padded until it fills a step of the one before.
        self._room = [self._sizes[0], *(outer // inner for outer, inner in itertools.pairwise(steps))]
        is_nested = all(outer % inner == 0 for outer, inner in itertools.pairwise(steps))
        fits = is_nested and all(size <= room for size, room in zip(self._sizes, self._room, strict=True))
        require(fits, f"a kernel gets a tensor of shape {list(self._shape)} with the strides {list(strides)}")

    @property
    def memory_shape(self) -> tuple[int, ...]:
        return self._shape if self._is_plain else tuple(self._room)

    def to_memory(self, x: Value) -> Value:
        if self._is_plain:
            return x
        net = self._net
        x = net.transpose(net.slice(x, [0] * x.rank, self._own), self._order)
        padding = [room - size for size, room in zip(self._sizes, self._room, strict=True)]
        return net.pad(net.reshape(x, self._sizes), [0] * len(padding), padding)

    def from_memory(self, memory: Value) -> Value:
        if self._is_plain:
            return memory
        net = self._net
        x = net.slice(memory, [0] * memory.rank, self._sizes)
        x = net.reshape(x, [self._own[axis] for axis in self._order])
        return net.broadcast(net.transpose(x, [*map(self._order.index, range(x.rank))]), self._shape)


def memory_from(net: Builder, node: fx.Node, value_of: Callable[[fx.Node], Value]) -> Value:
    """All that follows a tensor's first element in memory, since a kernel may read beyond a view."""
    view, owner = node.meta["val"], node
    while base := next((x for x in owner.all_input_nodes if _shares_memory(x.meta.get("val"), view)), None):
        owner = base
    memory = Strided(net, owner.meta["val"]).to_memory(value_of(owner))
    count = math.prod(map(int, memory.shape))
    offset = view.storage_offset() - owner.meta["val"].storage_offset()
    return net.slice(net.reshape(memory, [count]), [offset], [count - offset])


def _shares_memory(other: object, x: Tensor) -> bool:
    if not (isinstance(other, Tensor) and other.dtype is x.dtype):
        return False
    return bool(StorageWeakRef(other.untyped_storage()) == StorageWeakRef(x.untyped_storage()))
