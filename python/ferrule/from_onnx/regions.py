"""The sizes for which a model is walked. A choice that differs among them splits them in two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ferrule.errors import CannotVaryError, ModelError
from ferrule.net import Builder, Extent, Network, Size, branches
from ferrule.net.branching import MOST_BRANCHES
from ferrule.net.extent import Dimension, condition, ends_of, negation, parse, symbol, witness


class UndecidedError(Exception):
    """The model does one thing at the sizes at which a condition holds, and another elsewhere."""

    def __init__(self, holds: Extent) -> None:
        self.holds = holds
        self.node = ""


def decide(builder: Builder, holds: Size) -> bool:
    if not isinstance(holds, Extent):
        return bool(holds)
    if builder.knows(holds) == builder.knows(negation(holds)):
        raise UndecidedError(holds)
    return builder.knows(holds)


@dataclass(frozen=True)
class Region:
    """The sizes in the ranges of its dimensions at which its conditions hold."""

    dimensions: Mapping[str, Dimension]
    conditions: Sequence[Size] = ()
    # The choices that led here, in words.
    choices: Sequence[str] = ()

    def builder(self) -> Builder:
        builder = Builder(self.dimensions.values())
        for holds in self.conditions:
            builder.assume(holds)
        return builder

    def split(self, choice: UndecidedError) -> Iterator["Region"]:
        """The part that has the default sizes, if either does, comes first."""
        sides = [choice.holds, negation(choice.holds)]
        defaults = [condition("==", symbol(each), each.size) for each in self.dimensions.values()]
        for holds in sorted(sides, key=lambda side: witness([side, *defaults]) is None):
            yield self._where(holds, f"{holds!s} at {choice.node}")

    def _where(self, holds: Size, choice: str) -> "Region":
        """Its ranges are as narrow as can be, so a dimension that is left one size becomes a number."""
        conditions = [*self.conditions, holds]
        narrowed = {name: _narrowed(each, conditions) for name, each in self.dimensions.items()}
        restated = [parse(each.text, narrowed) for each in conditions if isinstance(each, Extent)]
        return Region(narrowed, restated, (*self.choices, choice))


def translate_branches(whole: Region, translate: Callable[[Region], Network]) -> Network:
    """`translate` is called again on both parts of a region in which it meets an undecided choice."""
    pending, networks = [whole], list[Network]()
    while pending:
        region = pending.pop(0)
        try:
            if len(networks) + len(pending) >= MOST_BRANCHES:
                raise ModelError(f"it needs more than {MOST_BRANCHES} branches")
            networks.append(translate(region))
            joined = branches(networks)
        except UndecidedError as choice:
            pending[:0] = region.split(choice)
        except ModelError as error:
            if isinstance(error, CannotVaryError) or not region.choices:
                raise
            raise ModelError(
                f"the model branches on its sizes, and where {' and '.join(region.choices)}: {error}\n"
                "Choose ranges that keep to one side of the branch."
            ) from error
    return joined


def _narrowed(dimension: Dimension, conditions: Sequence[Size]) -> Dimension:
    least, most = ends_of(dimension, conditions)
    return replace(dimension, least=least, most=most, size=min(max(dimension.size, least), most))
