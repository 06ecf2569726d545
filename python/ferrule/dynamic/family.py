"""A model that can be translated at any sizes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ferrule.dimensions import Dimension, Pattern, Sizes
from ferrule.imported import Imported
from ferrule.net.function import Ranges


@dataclass
class Survey:
    """What translations at a few sizes cannot show."""

    # By dimension: sizes that the model may treat differently from their neighbours.
    landmarks: dict[str, set[int]] = field(default_factory=dict)
    # By dimension: why no one program is sure to serve all its sizes.
    specialised: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Family(ABC):
    dimensions: Mapping[str, Dimension]
    # The shape of each input, as the caller sees it.
    patterns: Sequence[Pattern]

    @property
    def sizes(self) -> dict[str, int]:
        return {name: dimension.size for name, dimension in self.dimensions.items()}

    @abstractmethod
    def translate(self, sizes: Sizes) -> Imported: ...

    @abstractmethod
    def survey(self, sizes: Sizes, ranges: Ranges) -> Survey:
        """Of the dimensions that have `ranges`, which start at 2 or more. The others stay at `sizes`."""

    @abstractmethod
    def snapshot(self) -> "Family":
        """A family that later changes to the user's model do not reach."""


def default_most(size: int) -> int:
    """The largest size of a dimension that is given none."""
    return max(64, 4 * size)
