"""What an importer makes of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ferrule.net import Network

Order = tuple[int, ...]
Flatten = Callable[[tuple[Any, ...], dict[str, Any]], Sequence[Any]]
Rebuild = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Imported:
    """A network, and how its ports relate to the caller's tensors.

    A port with an order is declared as `tensor.permute(order)`, which is how the caller's tensor lies in
    memory: `(0, 2, 3, 1)` for a channels-last image. Other ports are declared as the caller sees them.
    """

    network: Network
    input_orders: Mapping[str, Order] = field(default_factory=dict)
    output_orders: Mapping[str, Order] = field(default_factory=dict)
    # From a call's (args, kwargs) to one tensor for each input. Without it, they go by position or name.
    flatten: Flatten | None = None
    # From one tensor for each output to a call's result. Without it, that is the tensor, or a tuple.
    rebuild: Rebuild | None = None
    # Names of the model's state that the network has no weight for, which `set_weights` may skip.
    unused_weights: frozenset[str] = frozenset()
    # From the further names of a tied weight to the one that the network has.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Pairs of weights that share memory in the model, but in another layout, so they are copies here.
    overlaps: Sequence[Sequence[str]] = ()
    # From an output that is an input's next value to that input, which a call then updates for the caller.
    updated_inputs: Mapping[str, str] = field(default_factory=dict)
    # For an output whose size depends on the data, the output that counts each axis's elements, or "".
    counts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The digest of each of the model's tensors whose values were compiled in, and so cannot be replaced.
    fixed_weights: Mapping[str, str] = field(default_factory=dict)
    # The weights of f32 that the model multiplies or divides in float64, whose values must be in f32's range.
    scaled_weights: frozenset[str] = frozenset()
