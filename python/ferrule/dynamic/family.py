"""A model that can be translated at any sizes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ferrule.dimensions import Dimension, Pattern, Sizes
from ferrule.imported import Imported


@dataclass(frozen=True)
class Family:
    dimensions: Mapping[str, Dimension]
    # The shape of each input, as the caller sees it.
    patterns: Sequence[Pattern]
    translate: Callable[[Sizes], Imported]
    # Gives a `translate` that later changes to the user's model do not reach.
    snapshot: Callable[[], Callable[[Sizes], Imported]]
    # By dimension: sizes that the model may treat differently from their neighbours.
    landmarks: Mapping[str, Collection[int]] = field(default_factory=dict)
    # By dimension: why it is known that no one program serves all its sizes.
    specialised: Mapping[str, str] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: dimension.size for name, dimension in self.dimensions.items()}


def default_most(size: int) -> int:
    """The largest size of a dimension that is given none."""
    return max(64, 4 * size)
