"""Results whose size depends on the data, as a buffer of the largest size and a count."""

from ferrule.composites.axes import replaced
from ferrule.net import DType, Size, Value


def count_true(mask: Value) -> Value:
    """An i64 scalar."""
    net = mask.builder
    return net.cast(net.reduce("sum", net.cast(mask, DType.i32), range(mask.rank)), DType.i64)


def leading(count: Value, size: Size) -> Value:
    """The mask of the first `count` of `size` elements."""
    net = count.builder
    return net.compare("lt", net.iota([size], 0, count.dtype), count)


def running_count(mask: Value) -> Value:
    """In i32: how many elements are true along the last axis, up to and with each."""
    return mask.builder.scan("sum", mask.builder.cast(mask, DType.i32), -1)


def along(mask: Value, axis: int, rank: int) -> Value:
    """A line of elements, in a shape that broadcasts along that axis."""
    return mask.builder.reshape(mask, replaced([1] * rank, axis, mask.size))


def true_positions(mask: Value, size: Size | None = None) -> Value:
    """The i32 positions of the true elements of a line, and then its length. With a `size`, only that many.

    The running count never falls, so each result finds its position by bisection, and nothing is sorted.
    """
    net = mask.builder
    return net.search(running_count(mask), net.iota([mask.size if size is None else size], 0, start=1))


def compacted(x: Value, mask: Value, axis: int = 0, size: Size | None = None) -> Value:
    """The slices along an axis that a line selects, and then zeros. With a `size`, only that many."""
    net, positions = x.builder, true_positions(mask, size)
    is_selected = along(net.compare("lt", positions, mask.size), axis, x.rank)
    return net.select(is_selected, net.gather(x, positions, axis), 0)


def coordinates(x: Value) -> Value:
    """The i64 index of each element of a tensor that is no scalar, as the rows of a matrix."""
    net = x.builder
    columns = [net.reshape(net.iota(x.shape, axis, DType.i64), [x.size, 1]) for axis in range(x.rank)]
    return net.concat(columns, 1)


def any_true(mask: Value, axes: list[int] | None = None) -> Value:
    net = mask.builder
    found = net.reduce("max", net.cast(mask, DType.i32), range(mask.rank) if axes is None else axes)
    return net.compare("gt", found, 0)
