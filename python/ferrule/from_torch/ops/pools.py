"""Pools, with given or adaptive windows."""

import numpy as np

from ferrule.composites.axes import along, take
from ferrule.from_torch.ops.contractions import per_axis
from ferrule.from_torch.ops.table import Call, Unavailable, translates
from ferrule.net import DType, Value
from ferrule.net.shapes import require

_POSITIONS = Unavailable("the positions of a pool's maxima are not computed")


def _batched(call: Call, x: Value) -> tuple[Value, int]:
    """The input with a batch dimension, and the number of spatial ones."""
    count = int(call.name.partition("pool")[2][0])
    return call.net.reshape(x, (-1, *x.shape[-count - 1 :])), count


@translates("max_pool1d", "max_pool2d", "max_pool3d", "max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    call: Call,
    x: Value,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Value | tuple[Value, Unavailable]:
    batch, count = _batched(call, x)
    window, stride, padding, dilation = (
        per_axis(e, count) for e in (window, stride or window, padding, dilation)
    )
    y = call.net.max_pool(batch, window, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
    y = call.net.reshape(y, y.shape[-x.rank :])
    return (y, _POSITIONS) if call.name.endswith("indices") else y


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
    require(divisor is None, "divisor_override is not supported")
    batch, count = _batched(call, x)
    window, stride, padding = (per_axis(entries, count) for entries in (window, stride or window, padding))
    y = call.net.avg_pool(
        batch, window, stride, padding=padding, ceil_mode=ceil_mode, count_padding=count_padding
    )
    return call.net.reshape(y, y.shape[-x.rank :])


def _pool_unevenly(x: Value, axis: int, size: int, is_max: bool) -> Value:
    """Along one axis, with windows of different lengths. A short one repeats its last element."""
    net, bounds = x.builder, np.arange(size + 1) * x.shape[axis]
    starts, ends = bounds[:-1] // size, -(-bounds[1:] // size)
    total = take(x, axis, starts)
    for offset in range(1, (ends - starts).max()):
        tap = take(x, axis, np.minimum(starts + offset, ends - 1))
        inside = along(x, axis, starts + offset < ends, DType.i1)
        total = net.max(total, tap) if is_max else total + net.select(inside, tap, 0)
    return total if is_max else total / along(x, axis, ends - starts, x.dtype)


@translates(*(f"adaptive_{kind}_pool{count}d" for kind in ("avg", "max") for count in (1, 2, 3)))
@translates("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_pool(call: Call, x: Value, _sizes: list[int]) -> Value | tuple[Value, Unavailable]:
    net, is_max = call.net, "max" in call.name
    y, count = _batched(call, x)
    sizes = call.shape[-count:]
    # A pool does the axes that divide evenly.
    window = [1 if old % new else old // new for old, new in zip(x.shape[-count:], sizes, strict=True)]
    if max(sizes) == 1:
        y = net.reduce("max" if is_max else "mean", y, range(2, y.rank), keep_dims=True)
    elif max(window) > 1:
        y = net.max_pool(y, window, window) if is_max else net.avg_pool(y, window, window)
    for axis, size in enumerate(sizes, 2):
        if y.shape[axis] != size:
            y = _pool_unevenly(call.widen(y), axis, size, is_max)
    y = net.reshape(call.promote(y), call.shape)
    return (y, _POSITIONS) if is_max else y
