"""Writes tensors for the `ferrule` command. The `safetensors` package cannot write bf16 from NumPy."""

import json
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ferrule.net import Array, DType, Network, Port


def write_inputs(folder: Path, inputs: Mapping[Port, Array]) -> list[str]:
    """Takes encoded arrays, and returns the flags that name their files."""
    flags = []
    for index, (port, stored) in enumerate(inputs.items()):
        path = folder / f"{index}.npy"
        np.save(path, port.dtype.decode(stored))
        flags.append(f"--input={port.name}={path}")
    return flags


def write_weights(path: Path, weights: Iterable[tuple[str, DType, Array]]) -> Path:
    """Takes each weight's name, type and encoded array."""
    header, arrays, offset = {}, [], 0
    # Wide types come first, so that every tensor is aligned.
    for name, dtype, stored in sorted(weights, key=lambda weight: -weight[2].itemsize):
        code = "BOOL" if dtype is DType.i1 else dtype.value.upper()
        header[name] = {
            "dtype": code,
            "shape": stored.shape,
            "data_offsets": [offset, offset + stored.nbytes],
        }
        arrays.append(stored)
        offset += stored.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for stored in arrays:
            file.write(stored.data)
    return path


def write_weights_of(network: Network, path: Path) -> Path:
    ports = network.weight_ports
    return write_weights(path, ((p.name, p.dtype, p.dtype.encode(network.weights[p.name])) for p in ports))
