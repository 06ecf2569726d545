"""The `weights=` that take the place of a model's own."""

import difflib
import functools
import itertools
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array, Network, Port
from ferrule.net.deferred import Deferred
from ferrule.storage.constants import is_constant, restore_constants
from ferrule.storage.tensor_files import Entry, Safetensors
from ferrule.storage.tensors import Tensor, as_tensor, to_stored, type_name
from ferrule.storage.weight_values import (
    check_overlaps,
    check_range_of_f32,
    check_unchanged,
    fitted,
    values_of,
)
from ferrule.translation.imported import Imported

# What is given for one weight, by where it is.
_Found = Mapping[str, Entry | Tensor]


def paths_of(weights: Any) -> list[Path]:
    """The paths among `weights`, which is none for a mapping."""
    if weights is None or isinstance(weights, Mapping):
        return []
    listed = list(weights) if isinstance(weights, list | tuple) else [weights]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(
            f"weights must be a mapping from names to tensors, a path or a list of paths, got {weights!r:.80}"
        )
    return [Path(path) for path in listed]


class Weights:
    """Files must hold every weight, and may hold more. A mapping may hold any, and nothing else."""

    def __init__(self, given: Any) -> None:
        self._mapping: Mapping[str, Tensor] = given if isinstance(given, Mapping) else {}
        self._paths = paths_of(given)
        self._files = {path: Safetensors.read(path) for each in self._paths for path in _shards(each)}
        self._used: set[str] = set()

    @property
    def must_be_whole(self) -> bool:
        return bool(self._paths)

    def find(self, name: str, aliases: Mapping[str, str]) -> Array | None:
        """The values that are given under the weight's name, or any name that is tied to it."""
        return _agreed(found) if (found := self._look_up(name, aliases)) else None

    def _look_up(self, name: str, aliases: Mapping[str, str]) -> _Found:
        names = [name, *(alias for alias, first in aliases.items() if first == name)]
        self._used.update(names)
        found = {f"'{n}'": as_tensor(f"weight '{n}'", self._mapping[n]) for n in names if n in self._mapping}
        if not any(n in file.entries for file in self._files.values() for n in names):
            # A writer that drops a tied tensor notes the name that it kept.
            names = [file.metadata[n] for file in self._files.values() for n in names if n in file.metadata]
        for path, file in self._files.items():
            found |= {f"'{n}' in '{path}'": file.entries[n] for n in names if n in file.entries}
        return found

    def check_scaled(self, names: Collection[str], aliases: Mapping[str, str]) -> None:
        for name in names:
            if (values := self.find(name, aliases)) is not None:
                check_range_of_f32(name, values)

    def put_into(self, imported: Imported) -> Imported:
        network, weights = imported.network, dict(imported.network.weights)
        for name, digest in imported.fixed_weights.items():
            if (values := self.find(name, imported.aliases)) is not None:
                check_unchanged(name, digest, values)
        self.check_scaled(imported.scaled_weights, imported.aliases)
        constants = self._find_constants(network)
        for port in network.weight_ports:
            if port.name in constants:
                weights[port.name] = fitted(port, constants[port.name])
            elif found := self._look_up(port.name, imported.aliases):
                read = functools.partial(_stored, port, found)
                weights[port.name] = Deferred(port.shape, port.dtype, read, read)
            elif self.must_be_whole and port.name not in network.optional_weights:
                raise InputError(self._lacks(port.name))
        check_overlaps(imported.overlaps, {imported.aliases.get(name, name) for name in self._mapping})
        self._check_all_known(imported.unused_weights | imported.aliases.keys())
        return replace(imported, network=replace(network, weights=weights))

    def _find_constants(self, network: Network) -> dict[str, Array]:
        """Empty unless the files hold constants, which they may number otherwise."""
        names = {name for file in self._files.values() for name in file.entries if is_constant(name)}
        saved = {name: values for name in names if (values := self.find(name, {})) is not None}
        if not saved:
            return {}
        ports = [port for port in network.weight_ports if is_constant(port.name)]
        return restore_constants({p.name: p.dtype.convert(network.weights[p.name]) for p in ports}, saved)

    def _lacks(self, name: str) -> str:
        held = [other for file in self._files.values() for other in file.entries]
        nearest = "".join(f"; the nearest is '{n}'" for n in difflib.get_close_matches(name, held, 1, 0))
        return (
            f"{' with '.join(repr(str(path)) for path in self._paths)} has no tensor named '{name}'{nearest}"
        )

    def _check_all_known(self, spare: Collection[str]) -> None:
        if unknown := [name for name in self._mapping if name not in self._used and name not in spare]:
            raise InputError(f"the model has no weights named {unknown}")


def _agreed(found: _Found) -> Array:
    (first, values), *others = (
        (what, each.values(what) if isinstance(each, Entry) else values_of(what, each))
        for what, each in found.items()
    )
    for what, other in others:
        if not np.array_equal(values, other, equal_nan=True):
            raise InputError(f"{first} and {what} give different values for one weight")
    return values


def _stored(port: Port, found: _Found) -> Array:
    """What has the port's type and shape already is not converted, which would take several copies."""

    def as_it_is(what: str, given: Entry | Tensor) -> Array | None:
        if isinstance(given, Entry):
            return given.stored(what) if (given.dtype, given.shape) == (port.dtype, port.shape) else None
        fits = (type_name(given), given.shape) == (port.dtype.long_name, port.shape)
        return to_stored(given, port.dtype) if fits else None

    first, *others = itertools.starmap(as_it_is, found.items())
    if first is not None and all(other is not None and np.array_equal(first, other) for other in others):
        return first
    return port.dtype.encode(fitted(port, _agreed(found)))


def _shards(path: Path) -> Sequence[Path]:
    """An index says which files of a folder belong to the checkpoint. Without one, all do."""
    if path.is_dir():
        found = sorted(path.glob("[!.]*.safetensors.index.json")) or sorted(path.glob("[!.]*.safetensors"))
        if not found:
            raise InputError(f"'{path}' is a directory with no safetensors file")
        return [shard for each in found for shard in _shards(each)]
    if path.suffix != ".json":
        return [path]
    try:
        return [
            path.parent / name for name in sorted({*json.loads(path.read_bytes())["weight_map"].values()})
        ]
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"'{path}' is not the index of a sharded checkpoint: JSON with a weight_map"
        ) from None
