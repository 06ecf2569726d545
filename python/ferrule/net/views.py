"""Ops that move elements and compute nothing."""

import math
from collections.abc import Sequence

from ferrule.net import shapes
from ferrule.net.attributes import IndexMap, real
from ferrule.net.function import Function
from ferrule.net.shapes import require
from ferrule.net.value import Value


def _one_per_dimension(x: Value, **lists: Sequence[int]) -> None:
    for name, entries in lists.items():
        require(len(entries) == x.rank, f"'{name}' needs {x.rank} entries, got {list(entries)}")


class ViewOps(Function):
    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """One size may be -1."""
        sizes = list(shape)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
        require(math.prod(sizes) == x.size, f"cannot reshape {list(x.shape)} to {list(shape)}")
        return x if tuple(sizes) == x.shape else self._op("reshape", [x], sizes)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        _one_per_dimension(x, order=order)
        order = shapes.axes(order, x.rank)
        if order == sorted(order):
            return x
        return self._op("transpose", [x], [x.shape[axis] for axis in order], order=order)

    def broadcast(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        require(
            shapes.broadcast(x.shape, shape) == shape, f"cannot broadcast {list(x.shape)} to {list(shape)}"
        )
        return x if shape == x.shape else self._op("broadcast", [x], shape)

    def slice(
        self, x: Value, start: Sequence[int], shape: Sequence[int], step: Sequence[int] | None = None
    ) -> Value:
        """`y[i] = x[start + i * step]`, for each index `i` of `shape`."""
        steps = [1] * x.rank if step is None else step
        _one_per_dimension(x, start=start, shape=shape, step=steps)
        for size, first, count, stride in zip(x.shape, start, shape, steps, strict=True):
            require(count > 0, "the slice is empty, and empty tensors are not supported")
            inside = stride != 0 and 0 <= first < size and 0 <= first + (count - 1) * stride < size
            require(inside, f"{count} elements from {first} in steps of {stride} leave a dimension of {size}")
        steps = [stride if count > 1 else 1 for count, stride in zip(shape, steps, strict=True)]
        if tuple(shape) == x.shape and not any(start):
            return x
        return self._op("slice", [x], shape, start=start, step=steps if set(steps) != {1} else None)

    def pad(self, x: Value, low: Sequence[int], high: Sequence[int], value: float | None = None) -> Value:
        _one_per_dimension(x, low=low, high=high)
        if not any(low) and not any(high):
            return x
        shape = [sum(sizes) for sizes in zip(x.shape, low, high, strict=True)]
        return self._op("pad", [x], shape, low=low, high=high, value=real(value))

    def remap(self, x: Value, by: str, shape: Sequence[int], outside: float | None = None) -> Value:
        """`by` maps an index of the result to one of `x`, as in `(i, t) -> (2 * i + t - 1)`."""
        return self._op("remap", [x], shape, by=IndexMap(by), outside=real(outside))

    def concat(self, inputs: Sequence[Value], axis: int) -> Value:
        require(len(inputs) > 0, "a concat needs at least one input")
        shapes.same_elements("concat", *inputs)
        axis = shapes.axis(axis, inputs[0].rank)
        others = {(x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in inputs}
        require(
            len(others) == 1, f"shapes {[list(x.shape) for x in inputs]} may differ only along axis {axis}"
        )
        shape = list(inputs[0].shape)
        shape[axis] = sum(x.shape[axis] for x in inputs)
        return inputs[0] if len(inputs) == 1 else self._op("concat", inputs, shape, axis=axis)
