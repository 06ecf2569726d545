"""Named dimensions, and how the shapes of inputs give their sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ferrule.errors import InputError

Sizes = Mapping[str, int]
# The least and the largest size of each dimension.
Ranges = Mapping[str, tuple[int, int]]


@dataclass(frozen=True)
class Dimension:
    """It takes the sizes from `least` to `most`. `size` is the default."""

    name: str
    least: int
    most: int
    size: int
    # Only an artifact of format version 1 may take just the multiples of a number.
    multiple: int = 1

    def spans(self, size: int) -> bool:
        return self.least <= size <= self.most

    def check(self, size: int) -> None:
        if not self.spans(size):
            raise InputError(f"dimension '{self.name}' must be from {self.least} to {self.most}, got {size}")
        if size % self.multiple:
            raise InputError(
                f"dimension '{self.name}' must be a multiple of {self.multiple}, got {size}; "
                "compile the model again for an artifact that takes any size"
            )


@dataclass(frozen=True)
class Axis:
    """An extent of `factor * size + offset`, for the size of the dimension `name`."""

    name: str
    factor: int = 1
    offset: int = 0

    def __str__(self) -> str:
        scaled = self.name if self.factor == 1 else f"{self.factor}*{self.name}"
        return f"{scaled}{self.offset:+}" if self.offset else scaled

    def extent(self, size: int) -> int:
        return self.factor * size + self.offset


Pattern = tuple[int | Axis, ...]


def shape_at(pattern: Pattern, sizes: Sizes) -> tuple[int, ...]:
    return tuple(axis.extent(sizes[axis.name]) if isinstance(axis, Axis) else axis for axis in pattern)


def sizes_of(patterns: Mapping[str, Pattern], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The sizes that the shapes of some inputs imply. Both are by the input's name."""
    sizes: dict[str, int] = {}
    givers: dict[str, str] = {}
    for name, shape in shapes.items():
        pattern = patterns[name]
        pairs = zip(pattern, shape, strict=False)
        found = {a.name: (extent - a.offset) // a.factor for a, extent in pairs if isinstance(a, Axis)}
        if len(shape) != len(pattern) or shape_at(pattern, found) != tuple(shape):
            listed = ", ".join(map(str, pattern))
            raise InputError(f"input '{name}' must have the shape [{listed}], got {list(shape)}")
        for dimension, size in found.items():
            giver = givers.setdefault(dimension, name)
            if sizes.setdefault(dimension, size) != size:
                raise InputError(
                    f"dimension '{dimension}' is {sizes[dimension]} in input '{giver}', "
                    f"but {size} in input '{name}'"
                )
    return sizes


def checked_sizes(
    dimensions: Mapping[str, Dimension], patterns: Mapping[str, Pattern], shapes: Mapping[str, Sequence[int]]
) -> dict[str, int]:
    """As `sizes_of`, and each size must be one that its dimension takes."""
    sizes = sizes_of(patterns, shapes)
    for name, size in sizes.items():
        dimensions[name].check(size)
    return sizes
