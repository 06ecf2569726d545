"""Ops that rearrange or copy. Values have no strides, so memory formats and devices mean nothing."""

import itertools
from typing import Any

import numpy as np

from ferrule.composites.axes import along, flip, narrow, remap_axis, replaced, take
from ferrule.from_torch.ops.table import Call, Unavailable, translates
from ferrule.net import Array, Builder, DType, Extent, Size, Value
from ferrule.net.extent import condition, is_static, maximum
from ferrule.net.shapes import require

_NUMPY_PADDING: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def _reshape(call: Call, x: Value, *_shape: object) -> Value:
    return call.net.reshape(x, call.shape)


@translates("alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "expand")
def _convert(call: Call, x: Value, *_type_and_place: object) -> Value:
    return call.net.broadcast(call.promote(x), call.shape)


@translates("copy")
def _copy(call: Call, _target: Value, source: Value, _non_blocking: bool) -> Value:
    return _convert(call, source)


@translates("permute")
def _permute(call: Call, x: Value, order: list[int]) -> Value:
    return call.net.transpose(x, order)


def _from_start(index: Size, size: Size) -> Size:
    return index + size * condition("<", index, 0)


def _first_of_slice(start: Size | None, size: Size) -> Size:
    """It may lie beyond the end, where the slice is empty."""
    return maximum(_from_start(0 if start is None else start, size), 0)


@translates("slice.Tensor")
def _slice(call: Call, x: Value, dim: int, start: Size | None, _end: Size | None, step: Size) -> Value:
    return narrow(x, dim, _first_of_slice(start, x.shape[dim]), call.shape[dim], step)


@translates("select.int")
def _select(call: Call, x: Value, dim: int, index: Size) -> Value:
    return call.net.reshape(narrow(x, dim, _from_start(index, x.shape[dim]), 1), call.shape)


@translates("split_with_sizes")
def _split(_call: Call, x: Value, sizes: list[Size], dim: int) -> list[Value | Unavailable]:
    empty = Unavailable("empty tensors are not supported")
    parts = zip(itertools.accumulate(sizes), sizes, strict=True)
    return [narrow(x, dim, end - size, size) if size != 0 else empty for end, size in parts]


@translates("cat")
def _cat(call: Call, parts: list[Value], dim: int) -> Value:
    return call.net.concat([call.promote(part) for part in parts], dim)


@translates("flip")
def _flip(_call: Call, x: Value, dims: list[int]) -> Value:
    for dim in dims if x.rank else []:
        x = flip(x, dim)
    return x


@translates("repeat")
def _repeat(call: Call, x: Value, repeats: list[Size]) -> Value:
    x = call.net.reshape(x, (1,) * (len(repeats) - x.rank) + x.shape)
    for axis, (size, count) in enumerate(zip(x.shape, repeats, strict=True)):
        if count != 1 and isinstance(size, int):
            x = remap_axis(x, axis, f"i mod {size}", size * count)
        elif count != 1:
            apart = call.net.reshape(x, replaced(x.shape, axis, 1, size))
            copies = call.net.broadcast(apart, replaced(x.shape, axis, count, size))
            x = call.net.reshape(copies, replaced(x.shape, axis, size * count))
    return x


@translates("unfold")
def _unfold(call: Call, x: Value, dim: int, size: int, step: int) -> Value:
    require(x.rank > 0, "a scalar has no windows")
    return remap_axis(x, dim, f"i * {step} + t", call.shape[dim % x.rank], size)


@translates("diagonal")
def _diagonal(call: Call, x: Value, offset: int, row_dim: int, column_dim: int) -> Value:
    diagonal = {row_dim % x.rank: f"t + {max(-offset, 0)}", column_dim % x.rank: f"t + {max(offset, 0)}"}
    names = [f"d{axis}" for axis in range(x.rank) if axis not in diagonal]
    source = [diagonal.get(axis, f"d{axis}") for axis in range(x.rank)]
    return call.net.remap(x, f"({', '.join([*names, 't'])}) -> ({', '.join(source)})", call.shape)


@translates("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, source: Value, dim: int, start: Size | None, end: Size | None, step: int
) -> Value:
    """An assignment to a slice."""
    size = x.shape[dim]
    if not isinstance(size, int) or isinstance(start, Extent) or isinstance(end, Extent):
        if source.shape[dim] == size:
            return call.promote(source)
        places = call.net.iota([source.shape[dim]], 0) * step + _first_of_slice(start, size)
        return call.net.scatter(x, places, call.promote(source), dim)
    written = range(size)[start:end:step]
    if len(written) == size:
        return call.promote(source)
    if step == 1 and written:
        places = call.net.iota([len(written)], 0, start=written.start)
        return call.net.scatter(x, places, call.promote(source), dim)
    spread = remap_axis(call.promote(source), dim, f"(i - {written.start}) floordiv {step}", size)
    return call.net.select(along(x, dim, np.isin(np.arange(size), written), DType.i1), spread, x)


@translates("select_scatter")
def _select_scatter(call: Call, x: Value, source: Value, dim: int, index: Size) -> Value:
    index = _from_start(index, x.shape[dim])
    return _slice_scatter(
        call, x, call.net.reshape(source, replaced(x.shape, dim, 1)), dim, index, index + 1, 1
    )


@translates("pad")
def _pad(call: Call, x: Value, amounts: list[Size], mode: str, value: float | None) -> Value:
    """`amounts` has a pair for each dimension, from the last backwards."""
    unpadded: list[Size] = [0] * (x.rank - len(amounts) // 2)
    low, high = unpadded + amounts[-2::-2], unpadded + amounts[::-2]
    if mode == "constant":
        fill = float(x.dtype.convert(value or 0))
        require(not x.dtype.is_integer or fill == int(value or 0), f"the value {value} is too large")
        return call.net.pad(x, low, high, fill or None)
    require(mode in _NUMPY_PADDING, f"the mode '{mode}' is unknown")
    for axis, (size, before, after) in enumerate(zip(x.shape, low, high, strict=True)):
        if is_static([size, before, after]):
            x = take(x, axis, _padded_positions(int(size), int(before), int(after), mode))
        elif (before, after) != (0, 0):
            x = call.net.gather(x, _varying_positions(call.net, size, before, after, mode), axis)
    return x


def _varying_positions(net: Builder, size: Size, low: Size, high: Size, mode: str) -> Value:
    """PyTorch reflects or wraps at most once."""
    places = net.iota([size + low + high], 0, start=-low)
    if mode == "replicate":
        return net.min(net.max(places, 0), size - 1)
    if mode == "reflect":
        return size - 1 - net.abs(size - 1 - net.abs(places))
    first, end = maximum(-low, 0), size - maximum(-high, 0)
    places = net.select(net.compare("lt", places, first), places + (end - first), places)
    return net.select(net.compare("ge", places, end), places - (end - first), places)


def _padded_positions(size: int, low: int, high: int, mode: str) -> Array:
    """A negative amount cuts. Circular padding wraps what is left, and the others repeat the whole."""
    added, first, cut = (max(low, 0), max(high, 0)), max(-low, 0), max(-high, 0)
    if mode == "circular":
        return np.pad(np.arange(first, size - cut), added, "wrap")
    positions = np.pad(np.arange(size), added, _NUMPY_PADDING[mode])
    return np.asarray(positions[first : len(positions) - cut])


@translates("constant_pad_nd")
def _constant_pad(call: Call, x: Value, amounts: list[Size], value: float) -> Value:
    return _pad(call, x, amounts, "constant", value)
