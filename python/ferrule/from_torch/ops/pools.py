"""Pools, with given or adaptive windows."""

import math

import numpy as np

from ferrule.composites import windows
from ferrule.composites.axes import along, replaced, take
from ferrule.from_torch.ops.contractions import per_axis
from ferrule.from_torch.ops.table import UNUSED, Call, Unavailable, translates
from ferrule.net import DType, Size, Value
from ferrule.net.extent import bounds, is_static, maximum
from ferrule.net.shapes import require

# A few taps are elementwise work, which fuses with anything. More need the lanes of a reduction.
_MOST_UNROLLED_TAPS = 6


def _batched(call: Call, x: Value) -> tuple[Value, int]:
    """The input with a batch dimension, and the number of spatial ones."""
    count = int(call.name.partition("pool")[2][0])
    return call.net.reshape(x, (-1, *x.shape[-count - 1 :])), count


def _places(call: Call, x: Value, listed: windows.Windows) -> Value:
    return call.net.reshape(windows.places_of_maxima(x, listed), call.shape)


@translates("max_pool1d", "max_pool2d", "max_pool3d", "max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    call: Call,
    x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Value | tuple[Value, Value | Unavailable]:
    batch, count = _batched(call, x)
    window, stride, padding, dilation = (
        per_axis(e, count) for e in (window, stride or window, padding, dilation)
    )

    def listed() -> windows.Windows:
        sizes = map(int, x.shape[-count:]), map(int, call.shape[-count:])
        return [
            windows.sliding(*each) for each in zip(*sizes, window, stride, padding, dilation, strict=True)
        ]

    if x.dtype.is_float:
        y = call.net.max_pool(batch, window, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
        y = call.net.reshape(y, y.shape[-x.rank :])
    else:
        y = call.net.reshape(windows.maxima(x, listed()), call.shape)
    if not call.name.endswith("indices"):
        return y
    return y, _places(call, x, listed()) if call.is_used(1) else UNUSED


@translates("avg_pool1d", "avg_pool2d", "avg_pool3d")
def _avg_pool(
    call: Call,
    x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Value:
    batch, count = _batched(call, x)
    window, stride, padding = (per_axis(entries, count) for entries in (window, stride or window, padding))
    if divisor is None:
        y = call.net.avg_pool(
            batch, window, stride, padding=padding, ceil_mode=ceil_mode, count_padding=count_padding
        )
    else:  # With enough padding at the end, every window is whole, and so has the same divisor.
        columns = zip(x.shape[-count:], call.shape[-count:], window, stride, padding, strict=True)
        end = [
            bounds(maximum((new - 1) * step + taps - old - low, 0))[1]
            for old, new, taps, step, low in columns
        ]
        require(x.dtype.is_float, "integers are not supported")
        y = call.net.avg_pool(
            call.widen(batch), window, stride, padding=padding, padding_end=end, count_padding=True
        )
        y = call.net.slice(y, [0] * y.rank, (*y.shape[:2], *call.shape[-count:]))
        y = call.promote(y * (math.prod(window) / divisor))
    return call.net.reshape(y, y.shape[-x.rank :])


def _pool_varying(x: Value, axis: int, size: Size, is_max: bool) -> Value:
    """As `_pool_unevenly`, from or to a size that varies."""
    net, old = x.builder, x.shape[axis]
    if size == 1:
        return net.reduce("max" if is_max else "mean", x, [axis], keep_dims=True)
    numbers = net.iota([size, 1], 0, DType.i64)
    starts, ends = numbers * old / size, (numbers * old + (old + size - 1)) / size
    positions = starts + net.iota([1, old // size + 2], 1, DType.i64)
    taps = net.gather(x, net.min(positions, ends - 1), axis)
    if is_max:
        return net.reduce("max", taps, [axis + 1])
    is_own = net.reshape(net.compare("lt", positions, ends), replaced([1] * x.rank, axis, *positions.shape))
    counts = net.reshape(net.cast(ends - starts, x.dtype), replaced([1] * x.rank, axis, size))
    return net.reduce("sum", net.select(is_own, taps, 0), [axis + 1]) / counts


def _pool_unevenly(x: Value, axis: int, size: Size, is_max: bool) -> Value:
    """Along one axis, with windows of different lengths. A short one repeats its last element."""
    if not is_static([x.shape[axis], size]):
        return _pool_varying(x, axis, size, is_max)
    net, positions = x.builder, windows.adaptive(int(x.shape[axis]), int(size))
    counts = np.diff(positions, prepend=-1) > 0
    if positions.shape[1] > _MOST_UNROLLED_TAPS:
        taps = take(x, axis, positions)
        mask = net.constant(counts.reshape(replaced([1] * x.rank, axis, *counts.shape)), DType.i1)
        terms = taps if is_max else net.select(mask, taps, 0)
        total = net.reduce("max" if is_max else "sum", terms, [axis + 1])
    else:
        total = take(x, axis, positions[:, 0])
        for places, own in zip(positions.T[1:], counts.T[1:], strict=True):
            tap, mask = take(x, axis, places), along(x, axis, own, DType.i1)
            total = net.max(total, tap) if is_max else total + net.select(mask, tap, 0)
    return total if is_max else total / along(x, axis, counts.sum(1), x.dtype)


@translates(*(f"adaptive_{kind}_pool{count}d" for kind in ("avg", "max") for count in (1, 2, 3)))
@translates("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_pool(call: Call, x: Value, _sizes: list[int]) -> Value | tuple[Value, Value | Unavailable]:
    net, is_max = call.net, "max" in call.name
    y, count = _batched(call, x)
    sizes = call.shape[-count:]
    # A pool does the axes that divide evenly.
    window = [*map(_even_window, x.shape[-count:], sizes)]
    if set(sizes) == {1}:
        y = net.reduce("max" if is_max else "mean", y, range(2, y.rank), keep_dims=True)
    elif max(window) > 1:
        y = net.max_pool(y, window, window) if is_max else net.avg_pool(y, window, window)
    for axis, size in enumerate(sizes, 2):
        if y.shape[axis] != size:
            y = _pool_unevenly(call.widen(y), axis, size, is_max)
    y = net.reshape(call.promote(y), call.shape)
    if not is_max:
        return y
    if not call.is_used(1):
        return y, UNUSED
    return y, _places(call, x, [*map(windows.adaptive, map(int, x.shape[-count:]), map(int, sizes))])


def _even_window(old: Size, new: Size) -> int:
    times = old // new
    return times if isinstance(times, int) and old == times * new else 1
