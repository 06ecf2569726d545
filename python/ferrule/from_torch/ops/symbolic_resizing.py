"""Interpolation from or to a size that varies. Positions are computed in f32, step by step as in PyTorch."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ferrule.composites.axes import remap_axis, replaced
from ferrule.composites.filters import cubic_taps
from ferrule.net import DType, Size, Value
from ferrule.net.extent import bounds, condition, equal, maximum

# PyTorch resizes a plane with another kernel if the sides of the result add up to no more.
_SMALL_PLANE = 128


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis of `x`."""

    x: Value
    axis: int
    new: Size
    factor: float | None

    @property
    def old(self) -> Size:
        return self.x.shape[self.axis]

    def counter(self) -> Value:
        return self.x.builder.iota([self.new], 0)

    def places(self, *, centred: bool, aligned: bool = False) -> Value:
        """Where each element of the result lies in the input. Its centre, or else its start."""
        net = self.x.builder
        if aligned:
            step = net.size(self.old - 1, DType.f32) / maximum(self.new - 1, 1)
        elif self.factor:
            step = net.constant(1 / self.factor, DType.f32)
        else:
            step = net.size(self.old, DType.f32) / maximum(self.new, 1)
        counter = net.cast(self.counter(), DType.f32)
        return (counter + 0.5 if centred else counter) * step

    def read(self, positions: Value) -> Value:
        net = self.x.builder
        return net.gather(self.x, net.max(net.min(positions, self.old - 1), 0), self.axis)

    def along(self, line: Value) -> Value:
        return self.x.builder.reshape(line, replaced([1] * self.x.rank, self.axis, self.new))

    def where(self, holds: Size, on_true: Value, on_false: Value) -> Value:
        net = self.x.builder
        if isinstance(holds, int):
            return on_true if holds else on_false
        return net.select(net.compare("ne", net.size(holds, DType.i32), 0), on_true, on_false)


def nearest(stretch: Stretch, result_sides: Sequence[Size], *, exact: bool) -> Value:
    net, times = stretch.x.builder, stretch.new // stretch.old
    is_multiple = isinstance(times, int) and stretch.new == times * stretch.old
    if is_multiple and stretch.factor in (None, times) and _only_repeats(int(times), stretch.new, exact):
        return (
            stretch.x
            if times == 1
            else remap_axis(stretch.x, stretch.axis, f"i floordiv {times}", stretch.new)
        )
    positions = net.cast(stretch.places(centred=exact), DType.i32)
    if stretch.factor and len(result_sides) == 2 and not exact:
        # That kernel overlooks the factor where the size stays or doubles.
        is_small = condition("<=", sum(result_sides), _SMALL_PLANE)
        for count in 1, 2:
            overlooks = is_small * equal(stretch.new, count * stretch.old)
            positions = stretch.where(overlooks, stretch.counter() / count, positions)
    return stretch.read(positions)


def _only_repeats(times: int, size: Size, exact: bool) -> bool:
    """Whether rounding in f32 never picks a neighbour."""
    places = np.arange(bounds(size)[1])
    picked = (places + 0.5 * exact).astype(np.float32) * np.float32(1 / times)
    return np.array_equal(picked.astype(np.int64), places // times)


def linear(stretch: Stretch, *, aligned: bool) -> Value:
    """An axis that keeps its size is copied, whatever the factor."""
    if stretch.new == stretch.old:
        return stretch.x
    net, places = stretch.x.builder, stretch.places(centred=not aligned, aligned=aligned)
    places = places if aligned else net.max(places - 0.5, 0)
    if stretch.factor:
        places = stretch.where(
            equal(stretch.new, stretch.old), net.cast(stretch.counter(), DType.f32), places
        )
    below = net.floor(places)
    positions, share = net.cast(below, DType.i32), stretch.along(places - below)
    low, high = stretch.read(positions), stretch.read(positions + 1)
    # A weight of 0 would turn an infinity into NaN.
    return net.select(net.compare("eq", share, 0), low, low * (1 - share) + high * share)


def cubic(stretch: Stretch, *, aligned: bool) -> Value:
    net, places = stretch.x.builder, stretch.places(centred=not aligned, aligned=aligned)
    places = places if aligned else places - 0.5
    below = net.floor(places)
    taps = enumerate(cubic_taps(places - below), -1)
    terms = (stretch.read(net.cast(below, DType.i32) + tap) * stretch.along(weight) for tap, weight in taps)
    return functools.reduce(operator.add, terms)
