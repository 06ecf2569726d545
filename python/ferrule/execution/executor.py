"""What a device does for a compiled model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from ferrule.net import Array, Port
from ferrule.ports.shapes import Ports
from ferrule.storage.tensors import Place, Tensor


class Executor(Protocol):
    """Tensors have been checked, and have their port's shape. Results are the caller's to keep.

    A copy or a pickle is a fresh executor of the artifact, with nothing in its fixed buffers.
    """

    # Whether a CUDA graph of the caller's has recorded a run, and so uses this executor's memory.
    is_recorded: bool
    # The index of the GPU, if it runs on one.
    gpu: int

    def refuse_capture(self, action: str) -> None:
        """Raises if the caller is capturing a CUDA graph, which `action` would ruin."""

    def call(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        """Runs once, and leaves the fixed buffers alone."""

    def resize(self, ports: Ports) -> None:
        """Sets the sizes of the fixed buffers. Only inputs whose shapes stay keep their contents."""

    def set_input(self, port: Port, tensor: Tensor) -> None: ...

    def capture(self) -> None: ...

    def replay(self) -> None: ...

    def get_output(self, port: Port, place: Place) -> Tensor: ...

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        """The artifact is given them separately."""

    def get_weights(self, names: Iterable[str]) -> dict[str, Array]:
        """Copies of weights or states, as they are after the runs so far."""
