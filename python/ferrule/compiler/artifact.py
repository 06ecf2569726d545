"""A private copy of a `.ferrule` file."""

from collections.abc import Mapping

import numpy as np

from ferrule.compiler.driver import inspect, run_tool
from ferrule.net import Array, DType, Port
from ferrule.ports.calling import Calling
from ferrule.ports.shapes import PortShapes
from ferrule.quantization.report import QuantizationReport
from ferrule.storage.files import mapped
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_tensors


class Artifact:
    """What the compiler has written, with the weights that have been replaced since."""

    def __init__(
        self, file: Scratch, variables: Mapping[str, str], report: QuantizationReport | None
    ) -> None:
        """`variables` are those that the compiler ran under. The file does not hold the `report`."""
        self._file, self._variables, self.report = file, variables, report
        self._replaced: dict[str, Array] = {}
        # The first values of the states that have been replaced since.
        self._first: dict[str, Array] = {}
        self.info = inspect(file)
        self.weights = {
            each["name"]: Port(each["name"], tuple(each["shape"]), DType(each["dtype"]))
            for each in self.info["weights"]
        }
        self.calling = Calling(**self.info["calling"])
        self.shapes = PortShapes(self.info)
        self.dimensions = self.shapes.dimensions
        self.ports = self.shapes.at_defaults()
        self.states = frozenset(port["name"] for port in self.info["weights"] if port.get("state"))

    def explain(self) -> str:
        return run_tool("compile", self._file, "--explain", variables=self._variables)

    def replace_weights(self, stored: Mapping[str, Array]) -> None:
        """Keeps copies, and writes them only when the file is next needed."""
        if fresh := self.states.intersection(stored).difference(self._first):
            self._first |= {name: x.copy() for name, x in self._read_weights().items() if name in fresh}
        self._replaced.update({name: array.copy() for name, array in stored.items()})

    def first_states(self) -> dict[str, Array]:
        """As they were when it was compiled or loaded."""
        return {name: x for name, x in self._read_weights().items() if name in self.states} | self._first

    def file(self) -> Scratch:
        """The file, with the latest weights."""
        if self._replaced:
            rewritten = Scratch()
            run_tool("compile", self._file, "--weights", self.weights_file(), "-o", rewritten)
            self._file, self._replaced = rewritten, {}
        return self._file

    def weights_file(self) -> Scratch:
        weights = self.current_weights()
        return write_tensors(Scratch(), ((port, weights[name]) for name, port in self.weights.items()))

    def current_weights(self) -> dict[str, Array]:
        """Views, which the caller must not write."""
        return self._read_weights() | self._replaced

    def _read_weights(self) -> dict[str, Array]:
        data, weights = mapped(self._file), {}
        start = len(data) - self.info["weight_bytes"]  # The weights end the file.
        for weight in self.info["weights"]:
            port = self.weights[weight["name"]]
            weights[port.name] = np.ndarray(port.shape, port.dtype.storage, data, start + weight["offset"])
        return weights
