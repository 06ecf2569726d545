"""Ops that read at positions which a tensor gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ferrule.from_torch.ops.axes import replaced
from ferrule.from_torch.ops.table import Call, translates
from ferrule.net import Array, Builder, DType, Value
from ferrule.net.shapes import require

# An array where the positions are known at import.
Index = Value | Array


@dataclass(frozen=True)
class Rows:
    """A tensor with its indexed axes merged into one: in their place if they are neighbours, else first."""

    table: Value
    axis: int
    index: Index
    # The original axes, in the order in which the table has them.
    order: list[int]

    @classmethod
    def of(cls, call: Call, x: Value, indices: Sequence[Index | None]) -> "Rows":
        given = {
            axis: call.known.get(index, index) if isinstance(index, Value) else index
            for axis, index in enumerate(indices)
            if index is not None
        }
        axes = list(given)
        place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        others = [axis for axis in range(x.rank) if axis not in given]
        order, sizes = [*others[:place], *axes, *others[place:]], [x.shape[axis] for axis in others]
        table = call.net.reshape(call.net.transpose(x, order), [*sizes[:place], -1, *sizes[place:]])
        return cls(table, place, _merged(call.net, x.shape, given), order)


def as_value(net: Builder, index: Index) -> Value:
    return index if isinstance(index, Value) else net.constant(index, DType.i64)


def _merged(net: Builder, shape: Sequence[int], given: Mapping[int, Index]) -> Index:
    """An index that is out of range on its own axis stays out of range, and names no other element."""
    known, unknown = np.zeros((), np.int64), []
    for axis, index in given.items():
        size, stride = shape[axis], math.prod(shape[later] for later in given if later > axis)
        if isinstance(index, Value):
            unknown.append((index, size, stride))
        else:
            require(bool(((-size <= index) & (index < size)).all()), f"an index is out of range for {size}")
            known = np.asarray(known + index.astype(np.int64) % size * stride)
    if not unknown:
        return known
    if len(given) == 1:
        return unknown[0][0]
    merged, inside = as_value(net, known), net.constant(True)
    for index, size, stride in unknown:
        wide = net.cast(index, DType.i64)
        merged += net.select(net.compare("lt", wide, 0), wide + size, wide) * stride
        inside &= net.compare("ge", wide, -size) & net.compare("lt", wide, size)
    return net.select(inside, merged, math.prod(shape[axis] for axis in given))


def on_every_axis(index: Value, dim: int) -> list[Index]:
    """The indices that `gather` and `scatter` imply: each other axis counts up."""
    require(index.rank > 0, "scalars are not supported")
    ones = [1] * index.rank
    indices: list[Index] = [np.arange(n).reshape(replaced(ones, i, n)) for i, n in enumerate(index.shape)]
    indices[dim] = index
    return indices


def read(call: Call, x: Value, indices: Sequence[Index | None]) -> Value:
    rows = Rows.of(call, x, indices)
    return call.net.gather(rows.table, as_value(call.net, rows.index), rows.axis)


@translates("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_for_gradients: object) -> Value:
    return read(call, table, [indices])


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, indices: Value) -> Value:
    x = call.net.reshape(x, x.shape or [1])
    return call.net.reshape(read(call, x, [*[None] * (dim % x.rank), indices]), call.shape)


@translates("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Value, indices: list[Value | None]) -> Value:
    require(all(i is None or i.dtype.is_integer for i in indices), "indexing by a mask is not supported")
    return read(call, x, indices)


@translates("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, _sparse_grad: bool) -> Value:
    require(x.rank == index.rank, "scalars are not supported")
    return read(call, x, on_every_axis(index, dim))
