"""Ops that move elements and compute nothing."""

from collections.abc import Sequence

from ferrule.errors import ModelError
from ferrule.net import shapes
from ferrule.net.attributes import IndexMap, real
from ferrule.net.extent import Extent, Size, condition, equal, is_static, maximum, product
from ferrule.net.indexing import IndexingOps
from ferrule.net.shapes import require
from ferrule.net.value import Value


def _one_per_dimension(x: Value, **lists: Sequence[Size]) -> None:
    for name, entries in lists.items():
        require(len(entries) == x.rank, f"'{name}' needs {x.rank} entries, got {list(entries)}")


def _with(entries: Sequence[Size], axis: int, new: Size) -> list[Size]:
    return [*entries[:axis], new, *entries[axis + 1 :]]


def _is_slice(size: Size, first: Size, count: Size, step: Size) -> bool:
    """Whether `net.slice` can take this run of elements."""
    return is_static([first, step]) and (is_static([size, count]) or (first >= 0 and step > 0))


class ViewOps(IndexingOps):
    """Attributes are numbers, so a view at an offset that varies with the sizes is written as a gather."""

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        """One size may be -1."""
        sizes = list(shape)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = x.size // -product(sizes)
        self._require(equal(product(sizes), x.size), f"cannot reshape {list(x.shape)} to {list(shape)}")
        return x if tuple(sizes) == x.shape else self._op("reshape", [x], sizes)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        _one_per_dimension(x, order=order)
        order = shapes.axes(order, x.rank)
        if order == sorted(order):
            return x
        return self._op("transpose", [x], [x.shape[axis] for axis in order], order=order)

    def broadcast(self, x: Value, shape: Sequence[Size]) -> Value:
        shape = tuple(shape)
        require(self._broadcasts_to(x.shape, shape), f"cannot broadcast {list(x.shape)} to {list(shape)}")
        if shape == (1,) * (len(shape) - x.rank) + x.shape:
            return self.reshape(x, shape)
        return self._op("broadcast", [x], shape)

    def slice(
        self, x: Value, start: Sequence[Size], shape: Sequence[Size], step: Sequence[Size] | None = None
    ) -> Value:
        """`y[i] = x[start + i * step]`, for each index `i` of `shape`."""
        starts, counts, steps = list(start), list(shape), [1] * x.rank if step is None else step
        _one_per_dimension(x, start=starts, shape=counts, step=steps)
        for run in zip(x.shape, starts, counts, steps, strict=True):
            self._require_inside(*run)
        steps = [1 if count == 1 else stride for count, stride in zip(counts, steps, strict=True)]
        gathered = {}
        for axis, run in enumerate(zip(x.shape, starts, counts, steps, strict=True)):
            if not _is_slice(*run):
                gathered[axis] = self._positions(*run[1:])
                starts[axis], counts[axis], steps[axis] = 0, x.shape[axis], 1
        if tuple(counts) != x.shape or any(starts):
            strides = [*map(int, steps)] if set(steps) != {1} else None
            x = self._op("slice", [x], counts, start=[*map(int, starts)], step=strides)
        for axis, positions in gathered.items():
            x = self.gather(x, positions, axis)
        return x

    def _require_inside(self, size: Size, first: Size, count: Size, step: Size) -> None:
        """A slice may start anywhere at the sizes at which it is empty."""
        require(condition(">", count, 0) != 0, "the slice is empty, and empty tensors are not supported")
        is_empty, last = equal(count, 0), first + (count - 1) * step
        for end in first, last:
            for inside in condition("!=", step, 0), condition(">=", end, 0), condition("<", end, size):
                if not self._domain.restrict(maximum(is_empty, inside)):
                    run = f"{count!s} elements from {first!s} in steps of {step!s}"
                    raise ModelError(f"{run} leave a dimension of {size!s}")

    def _positions(self, first: Size, count: Size, step: Size) -> Value:
        return self.iota([count], 0, start=first) if step == 1 else self.iota([count], 0) * step + first

    def pad(self, x: Value, low: Sequence[Size], high: Sequence[Size], value: float | None = None) -> Value:
        _one_per_dimension(x, low=low, high=high)
        for axis, (before, after) in enumerate(zip(low, high, strict=True)):
            if not is_static([before, after]):
                x = self._pad_axis(x, axis, before, x.shape[axis] + before + after, value)
                low, high = _with(low, axis, 0), _with(high, axis, 0)
        if not any(low) and not any(high):
            return x
        shape = [sum(sizes) for sizes in zip(x.shape, low, high, strict=True)]
        return self._op("pad", [x], shape, low=[*map(int, low)], high=[*map(int, high)], value=real(value))

    def _pad_axis(self, x: Value, axis: int, before: Size, size: Size, value: float | None) -> Value:
        if not isinstance(before, Extent):
            indices = [f"d{each}" for each in range(x.rank)]
            source = [f"{name} + {-before}" if each == axis else name for each, name in enumerate(indices)]
            by = f"({', '.join(indices)}) -> ({', '.join(source)})"
            return self.remap(x, by, _with(x.shape, axis, size), value)
        positions = self._positions(-before, size, 1)
        inside = self.compare("ge", positions, 0) & self.compare("lt", positions, x.shape[axis])
        inside = self.reshape(inside, _with([1] * x.rank, axis, size))
        return self.select(inside, self.gather(x, positions, axis), 0 if value is None else value)

    def remap(self, x: Value, by: str, shape: Sequence[Size], outside: float | None = None) -> Value:
        """`by` maps an index of the result to one of `x`, as in `(i, t) -> (2 * i + t - 1)`."""
        return self._op("remap", [x], shape, by=IndexMap(by), outside=real(outside))

    def concat(self, inputs: Sequence[Value], axis: int) -> Value:
        require(len(inputs) > 0, "a concat needs at least one input")
        shapes.same_elements("concat", *inputs)
        axis = shapes.axis(axis, inputs[0].rank)
        across = [_with(x.shape, axis, 1) for x in inputs]
        require(
            all(x.rank == inputs[0].rank for x in inputs) and all(self._agree(across[0], s) for s in across),
            f"shapes {[list(x.shape) for x in inputs]} may differ only along axis {axis}",
        )
        shape = _with(self._broadcast(*map(tuple, across)), axis, sum(x.shape[axis] for x in inputs))
        return inputs[0] if len(inputs) == 1 else self._op("concat", inputs, shape, axis=axis)
