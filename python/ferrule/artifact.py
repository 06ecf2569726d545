"""A private copy of a `.ferrule` file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ferrule.calling import Calling
from ferrule.dimensions import Axis, Dimension, Pattern, Sizes, shape_at
from ferrule.files import Scratch, mapped
from ferrule.installation import run_tool
from ferrule.net import Array, DType, Port
from ferrule.tensor_files import write_tensors


@dataclass(frozen=True)
class Ports:
    """The inputs and outputs at some sizes of the dimensions."""

    sizes: Sizes
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]


class Artifact:
    """The result of `ferrule compile MODEL FLAGS`, which also verifies a MODEL that is an artifact."""

    def __init__(
        self, model: Path | Scratch, *flags: object, variables: Mapping[str, str] | None = None
    ) -> None:
        self._file = Scratch()
        self._replaced: dict[str, Array] = {}
        self._variables = variables
        source = model.absolute() if isinstance(model, Path) else model
        run_tool("compile", source, *flags, "-o", self._file, variables=variables)
        self.info: dict[str, Any] = json.loads(run_tool("inspect", self._file, "--json"))
        self.weights = self._ports("weights")
        self.calling = Calling(**self.info["calling"])
        self.dimensions = {
            d["name"]: Dimension(d["name"], d["least"], d["most"], d["size"], d["multiple"])
            for d in self.info.get("dims", ())
        }
        sizes = {name: dimension.size for name, dimension in self.dimensions.items()}
        self.ports = Ports(sizes, self._ports("inputs"), self._ports("outputs"))
        self.input_patterns, self.output_patterns = map(self._patterns, ("inputs", "outputs"))
        self.states = frozenset(port["name"] for port in self.info["weights"] if port.get("state"))

    def source(self) -> str:
        """The model's text. A stripped artifact has none, which is an error."""
        return run_tool("inspect", self._file, "--source")

    def explain(self) -> str:
        return run_tool("compile", self._file, "--explain", variables=self._variables)

    def ports_at(self, sizes: Sizes) -> Ports:
        def resized(ports: Mapping[str, Port], patterns: Mapping[str, Pattern]) -> dict[str, Port]:
            return {
                name: replace(port, shape=shape_at(patterns[name], sizes)) for name, port in ports.items()
            }

        inputs = resized(self.ports.inputs, self.input_patterns)
        return Ports(sizes, inputs, resized(self.ports.outputs, self.output_patterns))

    def replace_weights(self, stored: Mapping[str, Array]) -> None:
        """Keeps copies, and writes them only when the file is next needed."""
        self._replaced.update({name: array.copy() for name, array in stored.items()})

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

    def _ports(self, role: str) -> dict[str, Port]:
        return {
            port["name"]: Port(port["name"], tuple(port["shape"]), DType(port["dtype"]))
            for port in self.info[role]
        }

    def _patterns(self, role: str) -> dict[str, Pattern]:
        return {
            port["name"]: tuple(
                Axis(name, extent // self.dimensions[name].size) if name else extent
                for extent, name in zip_longest(port["shape"], port.get("dims", ()))
            )
            for port in self.info[role]
        }

    def _read_weights(self) -> dict[str, Array]:
        data, weights = mapped(self._file), {}
        start = len(data) - self.info["weight_bytes"]  # The weights end the file.
        for weight in self.info["weights"]:
            port = self.weights[weight["name"]]
            weights[port.name] = np.ndarray(port.shape, port.dtype.storage, data, start + weight["offset"])
        return weights
