"""A finished model."""

from dataclasses import dataclass, field

from ferrule.net.dtype import Array, DType
from ferrule.net.statement import Region


@dataclass(frozen=True)
class Port:
    """An input, an output or a weight."""

    name: str
    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Network:
    """`net` IR, with the values of the weights that it uses."""

    text: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weight_ports: tuple[Port, ...]
    weights: dict[str, Array]
    # The weights that no file need have: large constants, and states whose first value is in the text.
    optional_weights: frozenset[str]
    # What `text` was written from.
    body: Region = field(repr=False, compare=False)
