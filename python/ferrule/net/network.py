"""A finished model."""

import functools
from dataclasses import dataclass, field, replace

from ferrule.dimensions import Dimension, Sizes
from ferrule.net.deferred import Deferred
from ferrule.net.dtype import Array, DType
from ferrule.net.printer import print_module
from ferrule.net.statement import Branch


@dataclass(frozen=True)
class Port:
    """An input, an output or a weight."""

    name: str
    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Network:
    """`net` IR, with the values of the weights that it uses."""

    # At the sizes at which the first branch is written.
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weight_ports: tuple[Port, ...]
    weights: dict[str, Array | Deferred]
    # The weights that no file need have: large constants, and states whose first value is in the text.
    optional_weights: frozenset[str]
    branches: tuple[Branch, ...] = field(repr=False)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        """Each with a range that spans those of all branches."""
        spanning = dict(self.branches[0].signature.dimensions)
        for branch in self.branches[1:]:
            for name, own in branch.signature.dimensions.items():
                known = spanning[name]
                spanning[name] = replace(
                    known, least=min(known.least, own.least), most=max(known.most, own.most)
                )
        return spanning

    @property
    def default_sizes(self) -> Sizes:
        """Those of the dimensions or, if no branch serves them, the nearest that the first does."""
        sizes = {name: dimension.size for name, dimension in self.dimensions.items()}
        is_served = any(branch.signature.serves(sizes) for branch in self.branches)
        return sizes if is_served else self.branches[0].signature.written

    @functools.cached_property
    def text(self) -> str:
        """The model as MLIR. It is printed when it is first asked for."""
        return print_module(self.branches)
