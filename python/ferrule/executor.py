"""What a device does for a compiled model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from ferrule.net import Array, Port
from ferrule.tensors import Place, Tensor


class Executor(Protocol):
    """Tensors have been checked, and have their port's shape. Results are the caller's to keep."""

    def call(self, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        """Runs once, and leaves the fixed buffers alone."""

    def set_input(self, port: Port, tensor: Tensor) -> None: ...

    def capture(self) -> None: ...

    def replay(self) -> None: ...

    def get_output(self, port: Port, place: Place) -> Tensor: ...

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        """The artifact is given them separately."""

    def get_weights(self, names: Iterable[str]) -> dict[str, Array]:
        """Copies of weights or states, as they are after the runs so far."""
