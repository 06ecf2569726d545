"""Runs an artifact on the simulator or the reference, through `ferrule run`."""

from collections.abc import Iterable, Mapping, Sequence

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.driver import run_tool
from ferrule.errors import DeviceError
from ferrule.net import Array, Port
from ferrule.ports.shapes import Ports
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import Safetensors, write_tensors
from ferrule.storage.tensors import Place, Tensor, from_stored, to_stored


class HostExecutor:
    is_recorded = False
    gpu = 0

    def __init__(self, artifact: Artifact, device: str) -> None:
        self._artifact = artifact
        self._device = device
        self._ports = artifact.ports
        self._inputs: dict[Port, Array] = {}
        self._outputs: dict[Port, Array] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return HostExecutor, (self._artifact, self._device)

    def refuse_capture(self, action: str) -> None:
        """There is no stream."""

    def call(self, ports: Ports, inputs: Sequence[Tensor], place: Place) -> list[Tensor]:
        pairs = zip(ports.inputs.values(), inputs, strict=True)
        outputs = self._run(ports, {port: to_stored(tensor, port.dtype) for port, tensor in pairs})
        return [from_stored(stored, port.dtype, place) for port, stored in outputs.items()]

    def resize(self, ports: Ports) -> None:
        self._ports = ports
        self._inputs = {port: x for port, x in self._inputs.items() if port == ports.inputs[port.name]}

    def set_input(self, port: Port, tensor: Tensor) -> None:
        self._inputs[port] = to_stored(tensor, port.dtype).copy()

    def capture(self) -> None:
        """There is no graph to build."""

    def replay(self) -> None:
        self._outputs = self._run(self._ports, self._inputs)

    def get_output(self, port: Port, place: Place) -> Tensor:
        return from_stored(self._outputs[port].copy(), port.dtype, place)

    def set_weights(self, stored: Mapping[str, Array]) -> None:
        """Every run reads them from the artifact."""

    def get_weights(self, names: Iterable[str]) -> dict[str, Array]:
        weights = self._artifact.current_weights()
        return {name: weights[name].copy() for name in names}

    def _run(self, ports: Ports, inputs: Mapping[Port, Array]) -> dict[Port, Array]:
        outputs, checkpoint = Scratch(), Scratch()
        flags = ["--inputs", write_tensors(Scratch(), inputs.items()), "--outputs", outputs]
        states = [self._artifact.weights[name] for name in self._artifact.states]
        if states:
            flags += ["--checkpoint", checkpoint]
        run_tool("run", self._artifact.file(), "--device", self._device, *flags, failure=DeviceError)
        if states:
            self._artifact.replace_weights({p.name: x for p, x in _read(checkpoint, states).items()})
        return _read(outputs, ports.outputs.values())


def _read(file: Scratch, ports: Iterable[Port]) -> dict[Port, Array]:
    entries = Safetensors.read(file).entries
    return {port: port.dtype.encode(entries[port.name].values(port.name)).copy() for port in ports}
