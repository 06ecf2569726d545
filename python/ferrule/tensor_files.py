"""Tensor files for the `ferrule` command. The `safetensors` package cannot write bf16 from NumPy."""

import json
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array, DType, Network, Port

_CODES = {dtype: "BOOL" if dtype is DType.i1 else dtype.value.upper() for dtype in DType}


def write_inputs(folder: Path, inputs: Mapping[Port, Array]) -> list[str]:
    """Takes encoded arrays, and returns the flags that name their files."""
    flags = []
    for index, (port, stored) in enumerate(inputs.items()):
        path = folder / f"{index}.npy"
        np.save(path, port.dtype.decode(stored))
        flags.append(f"--input={port.name}={path}")
    return flags


def write_weights(path: Path, weights: Iterable[tuple[str, DType, Array]]) -> Path:
    with path.open("wb") as file:
        write_safetensors(file, weights)
    return path


def write_safetensors(file: BinaryIO, weights: Iterable[tuple[str, DType, Array]]) -> None:
    """Takes each weight's name, type and encoded array."""
    header, arrays, offset = {}, [], 0
    # Wide types come first, so that every tensor is aligned.
    for name, dtype, stored in sorted(weights, key=lambda weight: -weight[2].itemsize):
        header[name] = {
            "dtype": _CODES[dtype],
            "shape": stored.shape,
            "data_offsets": [offset, offset + stored.nbytes],
        }
        arrays.append(stored)
        offset += stored.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for stored in arrays:
        file.write(stored.data)


def read_weights(path: Path) -> dict[str, tuple[DType, Array]]:
    """Each weight's type and encoded array, from a safetensors file."""
    dtypes, weights = {code: dtype for dtype, code in _CODES.items()}, {}
    try:
        data = memoryview(path.read_bytes())
        start = 8 + struct.unpack_from("<Q", data)[0]
        for name, entry in json.loads(bytes(data[8:start])).items():
            if name != "__metadata__":
                dtype, (begin, end) = dtypes[entry["dtype"]], entry["data_offsets"]
                stored = np.frombuffer(data[start:][begin:end], dtype.storage)
                weights[name] = (dtype, stored.reshape(entry["shape"]).copy())
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError, struct.error):
        raise InputError(f"'{path}' is damaged, or is not a safetensors file of Ferrule's types") from None
    return weights


def write_weights_of(network: Network, path: Path) -> Path:
    ports = network.weight_ports
    return write_weights(path, ((p.name, p.dtype, p.dtype.encode(network.weights[p.name])) for p in ports))
