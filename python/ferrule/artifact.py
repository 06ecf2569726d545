"""A private copy of a `.ferrule` file."""

import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ferrule.dimensions import Axis, Dimension, Pattern, Sizes, shape_at
from ferrule.files import Scratch, mapped
from ferrule.installation import run_tool
from ferrule.net import Array, DType, Port
from ferrule.tensor_files import write_tensors

_HEADER_BYTES, _PAGE = 32, 4096
# Field numbers and an enumerator of lib/Artifact/Artifact.fbs, which only ever grows at the end.
_PROGRAM_BUFFERS, _PROGRAM_SOURCE = 3, 9
_BUFFER_NAME, _BUFFER_STORAGE, _BUFFER_OFFSET = 0, 1, 4
_WEIGHT_STORAGE = 2


class _Table:
    """Reads a FlatBuffers table, given the position of the reference to it."""

    def __init__(self, data: bytes, reference: int) -> None:
        self._data = data
        self._start = self._follow(reference)

    def number(self, field: int, code: str) -> int:
        at = self._find(field)
        return self._read(code, at) if at else 0

    def string(self, field: int) -> str:
        start, length = self._vector(field)
        return self._data[start : start + length].decode(errors="replace")

    def tables(self, field: int) -> list["_Table"]:
        start, length = self._vector(field)
        return [_Table(self._data, start + 4 * index) for index in range(length)]

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from("<" + code, self._data, at)[0])

    def _follow(self, at: int) -> int:
        return at + self._read("I", at)

    def _find(self, field: int) -> int:
        vtable, slot = self._start - self._read("i", self._start), 4 + 2 * field
        offset = self._read("H", vtable + slot) if slot < self._read("H", vtable) else 0
        return offset and self._start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        at = self._find(field)
        return (self._follow(at) + 4, self._read("I", self._follow(at))) if at else (0, 0)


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
        self.dimensions = {
            d["name"]: Dimension(d["name"], d["least"], d["most"], d["size"], d["multiple"])
            for d in self.info.get("dims", ())
        }
        sizes = {name: dimension.size for name, dimension in self.dimensions.items()}
        self.ports = Ports(sizes, self._ports("inputs"), self._ports("outputs"))
        self.input_patterns, self.output_patterns = map(self._patterns, ("inputs", "outputs"))
        self.states = frozenset(port["name"] for port in self.info["weights"] if port.get("state"))

    @property
    def source(self) -> str:
        """The model's text, which is empty if it was stripped."""
        return self._read_program()[0].string(_PROGRAM_SOURCE)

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

    def _read_program(self) -> tuple[_Table, int]:
        """The program, and where the weights start."""
        with Path(self._file).open("rb") as file:
            (size,) = struct.unpack_from("<I", file.read(_HEADER_BYTES), 12)
            return _Table(file.read(size), 0), -(-(_HEADER_BYTES + size) // _PAGE) * _PAGE

    def _read_weights(self) -> dict[str, Array]:
        program, start = self._read_program()
        data, weights = mapped(self._file), {}
        for buffer in program.tables(_PROGRAM_BUFFERS):
            if buffer.number(_BUFFER_STORAGE, "B") == _WEIGHT_STORAGE:
                port = self.weights[buffer.string(_BUFFER_NAME)]
                offset = start + buffer.number(_BUFFER_OFFSET, "Q")
                weights[port.name] = np.ndarray(port.shape, port.dtype.storage, data, offset)
        return weights
