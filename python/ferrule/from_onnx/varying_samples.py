"""Where Resize reads along an axis whose extents vary. Positions are exact fractions, found in each run."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction

from ferrule.composites.axes import remap_axis, replaced
from ferrule.composites.filters import weights_at
from ferrule.net import Builder, DType, Size, Value
from ferrule.net.dtype import LARGEST_I32
from ferrule.net.extent import bounds, condition, maximum


@dataclass(frozen=True)
class Line:
    """For each `i` below `count`, the position `(slope * i + offset) / divisor`."""

    count: Size
    slope: Size
    offset: Size
    divisor: Size

    def shifted(self, numerator: Size, denominator: int) -> "Line":
        """Each position is `numerator / (denominator * divisor)` further."""
        offset = self.offset * denominator + numerator
        return Line(self.count, self.slope * denominator, offset, self.divisor * denominator)

    def numerators(self, b: Builder) -> Value:
        reach = bounds(self.slope * self.count + abs(self.offset) + self.divisor)[1]
        return (
            b.iota([self.count], 0, DType.i32 if reach <= LARGEST_I32 else DType.i64) * self.slope
            + self.offset
        )


@dataclass(frozen=True)
class Axis:
    """The scale is `above / below`."""

    size: Size
    resized: Size
    above: Size
    below: Size

    @staticmethod
    def by_scale(size: Size, scale: Fraction) -> "Axis":
        return Axis(size, size * scale.numerator // scale.denominator, *scale.as_integer_ratio())

    @staticmethod
    def to_size(size: Size, resized: Size) -> "Axis":
        scale = Fraction(bounds(resized)[1], bounds(size)[1])
        is_fixed = resized * scale.denominator == size * scale.numerator
        return Axis(size, resized, *(scale.as_integer_ratio() if is_fixed else (resized, size)))

    def positions(self, transform: str) -> Line:
        count, above, below = self.resized, self.above, self.below
        if transform == "asymmetric":
            return Line(count, below, 0, above)
        if transform == "align_corners":
            return Line(count, self.size - 1, 0, maximum(count - 1, 1))
        offset = below - above
        if transform == "pytorch_half_pixel":
            offset *= condition(">", count, 1)
        elif transform == "half_pixel_symmetric":
            offset += self.size * above - count * below
        return Line(count, 2 * below, offset, 2 * above)


def nearest(x: Value, index: int, axis: Axis, transform: str, rounding: str) -> Value:
    b, line = x.builder, axis.positions(transform)
    if rounding == "simple":
        rounding = "ceil" if axis.above < axis.below else "floor"
    line = {
        "floor": line,
        "ceil": line.shifted(line.divisor - 1, 1),
        "round_prefer_floor": line.shifted(line.divisor - 1, 2),
        "round_prefer_ceil": line.shifted(line.divisor, 2),
    }[rounding]
    if isinstance(axis.above, int) and axis.below == 1 and _repeats(line, axis.above):
        return remap_axis(x, index, f"i floordiv {axis.above}", axis.resized)
    return b.gather(x, b.min(b.max(line.numerators(b), 0) / line.divisor, axis.size - 1), index)


def _repeats(line: Line, times: int) -> bool:
    """Whether the positions round down to `i // times`."""
    in_first = condition(">=", line.offset, 0) * condition("<", line.offset, line.slope)
    return line.divisor == line.slope * times and in_first == 1


def filtered(
    x: Value,
    index: int,
    axis: Axis,
    transform: str,
    *,
    cubic: float | None,
    antialias: bool,
    exclude_outside: bool,
) -> Value:
    """As `sampling.taps` weighs the elements of `x`, which is in f32."""
    b, line = x.builder, axis.positions(transform)
    shrink = axis.above / axis.below if antialias and axis.above < axis.below else 1
    # No position is below -1, and division rounds towards zero.
    numerators = line.shifted(line.divisor, 1).numerators(b)
    after = numerators / line.divisor
    fraction = b.cast(numerators - after * line.divisor, DType.f32) / line.divisor
    reach = math.ceil((1 if cubic is None else 2) / shrink)
    places, weights = [], []
    for step in range(-reach, reach):
        place = after + step
        weight = weights_at(b.abs(step + 1 - fraction) * shrink, cubic)
        if exclude_outside:
            weight = b.select(b.compare("ge", place, 0) & b.compare("lt", place, axis.size), weight, 0)
        places.append(b.min(b.max(place, 0), axis.size - 1))
        weights.append(weight)
    if exclude_outside or shrink != 1:
        total = functools.reduce(b.add, weights)
        weights = [weight / b.select(b.compare("eq", total, 0), 1, total) for weight in weights]
    shape = replaced([1] * x.rank, index, axis.resized)
    terms = (b.gather(x, p, index) * b.reshape(w, shape) for p, w in zip(places, weights, strict=True))
    return functools.reduce(b.add, terms)
