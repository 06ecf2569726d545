"""Ops that take or give indices."""

from ferrule.net import shapes
from ferrule.net.attributes import Keyword
from ferrule.net.dtype import DType
from ferrule.net.elementwise import ElementwiseOps
from ferrule.net.extent import Size, condition
from ferrule.net.shapes import require
from ferrule.net.value import Shape, Value


def _resized(x: Value, axis: int, *sizes: Size) -> Shape:
    return (*x.shape[:axis], *sizes, *x.shape[axis + 1 :])


class IndexingOps(ElementwiseOps):
    def gather(self, table: Value, indices: Value, axis: int = 0) -> Value:
        axis = shapes.axis(axis, table.rank)
        shape = _resized(table, axis, *indices.shape)
        return self._op("gather", [table, self._indices("gather", indices)], shape, axis=axis)

    def scatter(
        self, table: Value, indices: Value, updates: Value, axis: int = 0, *, combine: str | None = None
    ) -> Value:
        """`table` after `table[indices] = updates` along `axis`, or with "sum", "prod", "max" or "min"."""
        axis = shapes.axis(axis, table.rank)
        require(indices.rank == 1, f"scatter needs indices of rank 1, got {indices.rank}")
        shapes.same_elements("scatter", table, updates)
        self._parameters(_resized(table, axis, indices.size), updates=updates)
        if combine:
            shapes.reduction("scatter", combine, table)
        operands = [self.promoted(table), self._indices("scatter", indices), self.promoted(updates)]
        y = self._op(
            "scatter", operands, table.shape, axis=axis, combine=Keyword(combine) if combine else None
        )
        return self.cast(y, table.dtype)

    def argmax(self, x: Value, axis: int, *, smallest: bool = False, last: bool = False) -> Value:
        """Keeps the axis. A NaN beats every number."""
        axis = shapes.axis(axis, x.rank)
        shape = _resized(x, axis, 1)
        return self._op(
            "argmax", [self._ranked(x)], shape, DType.i64, axis=axis, smallest=bool(smallest), last=bool(last)
        )

    def argsort(self, x: Value, axis: int, *, descending: bool = False, count: int | None = None) -> Value:
        """It is stable, and NaN is above every number. With a `count`, it gives only the first indices."""
        axis = shapes.axis(axis, x.rank)
        size = x.shape[axis]
        if count is not None:
            self._require(condition("<=", count, size), f"cannot take {count} of {size!s} elements")
        shape = _resized(x, axis, size if count is None else count)
        return self._op(
            "argsort",
            [self._ranked(x)],
            shape,
            DType.i64,
            axis=axis,
            descending=bool(descending),
            count=count,
        )

    def search(self, sorted_list: Value, values: Value) -> Value:
        """How many of the list's integers are below each value."""
        require(sorted_list.rank == 1, f"search needs a list of rank 1, got {sorted_list.rank}")
        shapes.same_elements("search", sorted_list, values)
        operands = [self._indices("search", each) for each in (sorted_list, values)]
        return self._op("search", operands, values.shape, DType.i32)

    def reduce_bags(
        self, kind: str, table: Value, indices: Value, begins: Value, ends: Value, axis: int = 0
    ) -> Value:
        """For each bag, the "sum", "prod", "max" or "min" of `table[indices[begin:end]]` along `axis`."""
        axis = shapes.axis(axis, table.rank)
        shapes.reduction("reduce_bags", kind, table)
        require(indices.rank == 1, f"reduce_bags needs indices of rank 1, got {indices.rank}")
        self._parameters((begins.size,), begins=begins, ends=ends)
        bounds = [self.cast(self._indices("reduce_bags", each), DType.i32) for each in (begins, ends)]
        operands = [self.promoted(table), self._indices("reduce_bags", indices), *bounds]
        y = self._op(
            "reduce_bags", operands, _resized(table, axis, begins.size), kind=Keyword(kind), axis=axis
        )
        return self.cast(y, table.dtype)

    def _indices(self, op: str, indices: Value) -> Value:
        require(indices.dtype.is_integer, f"{op} needs i32 or i64 indices, got {indices.dtype}")
        return self.promoted(indices)

    def _ranked(self, x: Value) -> Value:
        return self.cast(x, DType.i32) if x.dtype is DType.i1 else self.promoted(x)
