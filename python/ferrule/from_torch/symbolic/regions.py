"""Sets of sizes, each given by conditions that all hold in it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule.dimensions import Dimension, Sizes
from ferrule.net.extent import (
    Size,
    at,
    condition,
    dimensions_of,
    ends_of,
    maximum,
    negation,
    parse,
    product,
    symbol,
    witness,
)


@dataclass(frozen=True)
class Region:
    """The default size of each dimension is where a search for sizes starts."""

    dimensions: Mapping[str, Dimension]
    conditions: Sequence[Size] = ()
    # The dimensions that its conditions hold at 0.
    zeros: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    def where(self, *conditions: Size) -> "Region":
        return replace(self, conditions=(*self.conditions, *(each for each in conditions if each != 1)))

    def positive(self, but: str | None = None) -> "Region":
        """Where no dimension is 0, but for its `zeros` and the one that is named."""
        others = (each for name, each in self.dimensions.items() if name not in (but, *self.zeros))
        return self.where(*(condition(">=", symbol(each), 1) for each in others))

    def at_zero(self, names: Collection[str]) -> "Region":
        held = (condition("==", symbol(self.dimensions[name]), 0) for name in names)
        return replace(self.where(*held), zeros=frozenset(names))

    def some_sizes(self) -> dict[str, int] | None:
        found = witness(self.conditions)
        return None if found is None else {name: d.size for name, d in self.dimensions.items()} | found

    def contains(self, sizes: Sizes) -> bool:
        return all(at(each, sizes) for each in self.conditions)

    def implies(self, holds: Size) -> bool:
        return holds == 1 or witness([*self.conditions, negation(holds)]) is None

    def spread(self, names: Iterable[str]) -> Iterator[Sizes]:
        """Some sizes, and those that differ from them in one named dimension: by 1, or by all its range."""
        if (first := self.some_sizes()) is None:
            return
        yield first
        for name in names:
            own = self.dimensions[name]
            for size in sorted(
                {max(own.least, 1), first[name] - 1, first[name] + 1, own.most} - {first[name]}
            ):
                if own.spans(size) and self.contains(sizes := first | {name: size}):
                    yield sizes

    def union(self, other: "Region") -> "Region":
        shared = Region(self.dimensions, [each for each in self.conditions if each in other.conditions])
        either = maximum(
            *(product(c for c in each.conditions if c not in shared.conditions) for each in (self, other))
        )
        return shared if shared.implies(either) else shared.where(either)

    def narrowed(self) -> "Region":
        """The same sizes, with ranges that are no wider than they, and only the conditions still needed."""
        sizes = self.positive().some_sizes() or self.some_sizes() or {}
        bounded = dimensions_of(*self.conditions)
        dimensions = {
            name: self._narrow(each, sizes[name]) if name in bounded else each
            for name, each in self.dimensions.items()
        }
        result = Region(dimensions)
        for each in self.conditions:
            if not result.implies(holds := parse(str(each), dimensions)):
                result = result.where(holds)
        return result

    def _narrow(self, dimension: Dimension, size: int) -> Dimension:
        least, most = ends_of(dimension, self.conditions)
        return replace(dimension, least=least, most=most, size=size)
