"""Safetensors files. The `safetensors` package cannot read or write bf16 with NumPy alone."""

import json
import math
import os
import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array, DType, Network, Port
from ferrule.net.deferred import encoded
from ferrule.storage.files import ARCHIVE, kind_of, mapped

_CODES = {dtype: dtype.value.upper() for dtype in DType} | {
    DType.i1: "BOOL",
    DType.ui8: "U8",
    DType.f8e4m3: "F8_E4M3",
    DType.f8e5m2: "F8_E5M2",
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_METADATA = "__metadata__"
_Target = TypeVar("_Target", bound=os.PathLike[str])


@dataclass(frozen=True)
class Entry:
    """A tensor as a file holds it, in any type."""

    code: str
    shape: tuple[int, ...]
    data: memoryview

    @classmethod
    def of(cls, dtype: DType, stored: Array) -> "Entry":
        return cls(_CODES[dtype], stored.shape, np.ascontiguousarray(stored).reshape(-1).view("u1").data)

    @property
    def dtype(self) -> DType | None:
        return _DTYPES.get(self.code)

    def stored(self, what: str) -> Array:
        """A view of the file."""
        if not (self.dtype or self.code == "F64"):
            raise InputError(f"{what} has the unsupported type {self.code}")
        try:
            return np.frombuffer(self.data, self.dtype.storage if self.dtype else "f8").reshape(self.shape)
        except (TypeError, ValueError):
            raise InputError(f"{what} is damaged: its bytes do not fit its shape") from None

    def values(self, what: str) -> Array:
        """The same, unless it is bf16, which comes as float32."""
        return self.dtype.decode(self.stored(what)) if self.dtype else self.stored(what)


@dataclass(frozen=True)
class Safetensors:
    entries: Mapping[str, Entry]
    metadata: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Safetensors":
        try:
            if kind_of(Path(path)) == ARCHIVE:
                raise InputError(f"'{path}' is {ARCHIVE}, not a safetensors file")
            file = mapped(path)
            start = 8 + struct.unpack_from("<Q", file)[0]
            header, data, entries = json.loads(bytes(file[8:start])), file[start:], {}
            metadata = dict(header.pop(_METADATA, None) or {})
            for name, entry in header.items():
                begin, end = entry["data_offsets"]
                if not 0 <= begin <= end <= len(data):
                    raise InputError(f"'{path}' is truncated or damaged: '{name}' lies beyond its end")
                entries[name] = Entry(str(entry["dtype"]), tuple(entry["shape"]), data[begin:end])
        except OSError as error:
            raise InputError(f"cannot read '{path}': {error.strerror}") from None
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError, struct.error):
            raise InputError(f"'{path}' is damaged, or is not a safetensors file") from None
        return cls(entries, metadata)

    def write(self, file: BinaryIO) -> None:
        headings = {
            name: _Heading(each.code, each.shape, len(each.data)) for name, each in self.entries.items()
        }
        _write(file, headings, lambda name: self.entries[name].data, self.metadata)


class _Heading(NamedTuple):
    code: str
    shape: tuple[int, ...]
    size: int


def _write(
    file: BinaryIO,
    headings: Mapping[str, _Heading],
    data_of: Callable[[str], memoryview],
    metadata: Mapping[str, str],
) -> None:
    """It asks for one tensor's data at a time."""
    header: dict[str, object] = {_METADATA: dict(metadata)} if metadata else {}
    # In this order, each tensor is aligned.
    names, offset = sorted(headings, key=lambda name: -math.gcd(headings[name].size, 8)), 0
    for name in names:
        code, shape, size = headings[name]
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for name in names:
        file.write(data_of(name))


def write_tensors(target: _Target, tensors: Iterable[tuple[Port, Array]]) -> _Target:
    """Takes each tensor's port and encoded array."""
    with Path(target).open("wb") as file:
        Safetensors({port.name: Entry.of(port.dtype, stored) for port, stored in tensors}).write(file)
    return target


def write_weights_of(network: Network, target: _Target) -> _Target:
    ports = {port.name: port for port in network.weight_ports}

    def data_of(name: str) -> memoryview:
        return Entry.of(ports[name].dtype, encoded(network.weights[name], ports[name].dtype)).data

    headings = {
        name: _Heading(_CODES[port.dtype], port.shape, math.prod(port.shape) * port.dtype.storage.itemsize)
        for name, port in ports.items()
    }
    with Path(target).open("wb") as file:
        _write(file, headings, data_of, {})
    return target
