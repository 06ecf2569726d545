"""The sizes that a function under construction serves."""

from collections.abc import Iterable

from ferrule.dimensions import Axis, Dimension
from ferrule.errors import CannotVaryError, ModelError
from ferrule.net.extent import Extent, Size, at, condition, negation, symbol, witness
from ferrule.net.shapes import require


class Domain:
    """Those in the ranges of its dimensions at which all its conditions hold."""

    def __init__(self, dimensions: Iterable[Dimension]) -> None:
        self.dimensions = {dimension.name: dimension for dimension in dimensions}
        self.conditions: list[Extent] = []
        self._known: set[Extent] = set()
        self._extents: set[Extent] = set()

    def declare(self, extent: Extent) -> None:
        for dimension in sorted(extent.dimensions, key=lambda each: each.name):
            known = self.dimensions.setdefault(dimension.name, dimension)
            require(known == dimension, f"two dimensions are named '{dimension.name}'")

    def admit(self, extent: Extent) -> bool:
        """Restricts it to the sizes at which a tensor can have the extent. Returns whether there are any."""
        if extent not in self._extents:
            self.declare(extent)
            if not self.restrict(condition(">=", extent, 0)):
                return False
            self._extents.add(extent)
        return True

    def implies(self, holds: Size) -> bool:
        if not isinstance(holds, Extent):
            return bool(holds)
        if holds not in self._known and self._excludes(negation(holds)):
            self._known.add(holds)
        return holds in self._known

    def restrict(self, holds: Size) -> bool:
        """Adds a condition, unless that would leave no sizes. Returns whether it now holds."""
        if self.implies(holds):
            return True
        if not isinstance(holds, Extent) or self._excludes(holds):
            return False
        self.declare(holds)
        self.conditions.append(holds)
        return True

    def _excludes(self, holds: Size) -> bool:
        """False where that is too hard to decide, which at worst costs a check when sizes are set."""
        try:
            return witness([*self.conditions, holds]) is None
        except CannotVaryError:
            return False

    def size_of(self, axis: Size | Axis) -> Size:
        if not isinstance(axis, Axis):
            return axis
        require(axis.name in self.dimensions, f"the builder was given no dimension '{axis.name}'")
        return axis.factor * symbol(self.dimensions[axis.name]) + axis.offset

    def written_sizes(self, extents: Iterable[Extent]) -> dict[str, int]:
        """Sizes near the defaults at which none of the extents is 0."""
        found = witness([*self.conditions, *(condition(">", extent, 0) for extent in extents)])
        require(found is not None, "at all sizes some tensor is empty, and empty tensors are not supported")
        return {name: min(max(d.size, d.least), d.most) for name, d in self.dimensions.items()} | (
            found or {}
        )


def axis_of(size: Size | Axis) -> int | Axis:
    """The extent of an input, in the form from which its dimension's size can be read."""
    if not isinstance(size, Extent):
        return size if isinstance(size, Axis) else int(size)
    dimension = next(iter(size.dimensions))
    offset = at(size, dict.fromkeys((each.name for each in size.dimensions), 0))
    factor = (size - offset) // symbol(dimension)
    if isinstance(factor, Extent) or factor < 1 or factor * symbol(dimension) + offset != size:
        raise ModelError(f"an input's extent must be a multiple of one dimension plus a number, got {size!s}")
    return Axis(dimension.name, factor, offset)
