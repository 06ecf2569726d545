"""A model with dynamic dimensions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ferrule.dimensions import Dimension, Pattern, Sizes
from ferrule.translation.imported import Imported


@dataclass(frozen=True)
class Family(ABC):
    dimensions: Mapping[str, Dimension]
    # The shape of each input, as the caller sees it.
    patterns: Sequence[Pattern]

    @property
    def sizes(self) -> dict[str, int]:
        return {name: dimension.size for name, dimension in self.dimensions.items()}

    @abstractmethod
    def translate(self, fixed: Sizes) -> Imported:
        """Every dimension that is not `fixed` is symbolic over its range.

        It raises `CannotVaryError` if an op has no translation for all sizes of some of those.
        """

    @abstractmethod
    def snapshot(self) -> "Family":
        """A family that later changes to the user's model do not reach."""


def default_most(size: int) -> int:
    """The largest size of a dimension that is given none."""
    return max(64, 4 * size)
