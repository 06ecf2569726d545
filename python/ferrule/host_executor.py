"""Runs an artifact on the simulator or the reference, through `ferrule run`."""

import tempfile
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ferrule.artifact import Artifact, Ports
from ferrule.errors import DeviceError
from ferrule.installation import run_tool
from ferrule.net import Array, Port
from ferrule.tensor_files import read_weights, write_inputs
from ferrule.tensors import Place, Tensor, from_stored, to_stored


class HostExecutor:
    is_recorded = False

    def __init__(self, artifact: Artifact, device: str) -> None:
        self._artifact = artifact
        self._device = device
        self._ports = artifact.ports
        self._inputs: dict[Port, Array] = {}
        self._outputs: dict[Port, Array] = {}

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
        with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
            folder = Path(name)
            flags = ["--device", self._device, *write_inputs(folder, inputs)]
            checkpoint, states = folder / "state.safetensors", self._artifact.states
            if states:
                flags += ["--checkpoint", str(checkpoint)]
            run_tool("run", self._artifact.file(), *flags, "--output", folder / "out", failure=DeviceError)
            if states:
                after = read_weights(checkpoint)
                self._artifact.replace_weights({state: after[state][1] for state in states})
            return {
                port: port.dtype.encode(np.load(folder / "out" / _file_name(port)))
                for port in ports.outputs.values()
            }


def _file_name(port: Port) -> str:
    return urllib.parse.quote(port.name, safe="").replace("~", "%7E") + ".npy"
