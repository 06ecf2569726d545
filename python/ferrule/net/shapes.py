"""Shape rules that ops share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ferrule.errors import ModelError
from ferrule.net.dtype import DType
from ferrule.net.extent import Extent, Size, ceil_div, condition, equal, maximum, minimum
from ferrule.net.value import Shape, Value


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ModelError(message)


def axis(written: int, rank: int) -> int:
    require(-rank <= written < rank, f"axis {written} is out of range for a tensor of rank {rank}")
    return int(written) % rank


def axes(written: Sequence[int], rank: int) -> list[int]:
    resolved = [axis(entry, rank) for entry in written]
    require(len(set(resolved)) == len(resolved), f"an axis appears twice in {list(written)}")
    return resolved


def broadcast(*shapes: Shape) -> Shape:
    """Of extents that are written differently but may be equal, it has the number, or else the first."""
    rank, result = max(map(len, shapes)), []
    for column in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True):
        sizes = [size for size in column if size != 1] or [1]
        result.append(next((size for size in sizes if not isinstance(size, Extent)), sizes[0]))
        if any(equal(size, result[-1]) == 0 for size in sizes):
            raise broadcast_error(*shapes)
    return tuple(result)


def broadcast_error(*shapes: Shape) -> ModelError:
    return ModelError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")


def same_elements(op: str, *values: Value | None) -> None:
    names = list(dict.fromkeys(str(value.dtype) for value in values if value is not None))
    require(len(names) == 1, f"{op} needs operands of one element type, got {' and '.join(names)}")


def floats(op: str, *values: Value | None) -> None:
    for value in values:
        if value is not None:
            require(value.dtype.is_float, f"{op} needs f32, f16 or bf16, got {value.dtype}")


def factors(op: str, x: Value) -> None:
    require(x.dtype.is_float or x.dtype is DType.i32, f"{op} needs f32, f16, bf16 or i32, got {x.dtype}")


def reduction(op: str, kind: str, x: Value, *, averages: bool = False) -> None:
    kinds = ("sum", "prod", "max", "min", *["mean"] * averages)
    require(kind in kinds, f"unknown reduction '{kind}' for {op} of {x.dtype}")
    require(x.dtype.is_float or x.dtype.is_integer, f"{op} needs numbers, got {x.dtype}")


def parameters(shape: Shape, **values: Value | None) -> None:
    for name, value in values.items():
        if value is not None and value.shape != shape:
            raise ModelError(f"the {name} must have shape {list(shape)}, got {list(value.shape)}")


@dataclass(frozen=True)
class Window:
    """The geometry of a convolution or a pool along one dimension."""

    size: Size
    reach: int
    stride: int
    before: int
    after: int

    def count(self, ceil_mode: bool = False) -> Size:
        padded = self.size + self.before + self.after
        slack = padded - self.reach + (self.stride - 1 if ceil_mode else 0)
        may_fit = condition(">=", slack, 0) != 0
        require(may_fit, f"the window spans {self.reach} elements, but the padded input has {padded!s}")
        last = slack // self.stride
        if not ceil_mode:
            return last + 1
        # The last window is left out if it would start beyond the input.
        return maximum(last, minimum(last + 1, ceil_div(self.size + self.before, self.stride)))

    def spread(self) -> Size:
        return (self.size - 1) * self.stride + self.reach - self.before - self.after


def windows(
    x: Value,
    taps: Sequence[int],
    stride: Sequence[int] | None,
    padding: Sequence[int] | None,
    padding_end: Sequence[int] | None,
    dilation: Sequence[int] | None,
    channels_last: bool,
) -> list[Window]:
    require(3 <= x.rank <= 5, f"expected a batch, channels and 1 to 3 spatial dimensions, got rank {x.rank}")
    sizes = x.shape[1:-1] if channels_last else x.shape[2:]

    def filled(name: str, given: Sequence[int] | None, least: int) -> list[int]:
        entries = [least] * len(sizes) if given is None else list(given)
        if len(entries) != len(sizes) or min(entries) < least:
            raise ModelError(f"'{name}' needs {len(sizes)} entries of at least {least}, got {entries}")
        return entries

    before = filled("padding", padding, 0)
    after = before if padding_end is None else filled("padding_end", padding_end, 0)
    spacing = zip(filled("window", taps, 1), filled("dilation", dilation, 1), strict=True)
    reaches = [(count - 1) * step + 1 for count, step in spacing]
    columns = zip(sizes, reaches, filled("stride", stride, 1), before, after, strict=True)
    return [Window(*column) for column in columns]


def image(batch: Size, channels: Size, space: Sequence[Size], channels_last: bool) -> Shape:
    return (batch, *space, channels) if channels_last else (batch, channels, *space)
