"""A finished model."""

import functools
from dataclasses import dataclass, field

from ferrule.net.dtype import Array, DType
from ferrule.net.printer import print_function
from ferrule.net.statement import Region, Signature


@dataclass(frozen=True)
class Port:
    """An input, an output or a weight."""

    name: str
    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Network:
    """`net` IR, with the values of the weights that it uses."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weight_ports: tuple[Port, ...]
    weights: dict[str, Array]
    # The weights that no file need have: large constants, and states whose first value is in the text.
    optional_weights: frozenset[str]
    signature: Signature = field(repr=False)
    body: Region = field(repr=False)

    @functools.cached_property
    def text(self) -> str:
        """The function as MLIR. It is printed when it is first asked for."""
        return print_function(self.signature, self.body)
