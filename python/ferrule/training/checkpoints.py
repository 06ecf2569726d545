"""A step's checkpoint: a safetensors file, which may also hold the tensors of the file that it replaced."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ferrule.net import Array, DType
from ferrule.storage.files import SAFETENSORS, kind_of, replacing
from ferrule.storage.tensor_files import Entry, Safetensors

# In a file's metadata: the tensors that are left from the file that a checkpoint replaced, as a JSON list.
_KEPT = "ferrule.kept"
# And in words, what kind of step has summed its gradients.
_SUMMED_BY = "ferrule.summed_by"


@dataclass(frozen=True)
class Checkpoint:
    values: dict[str, Array]
    # The tensors that the file holds in bf16. Their values come as float32.
    bf16: frozenset[str]
    summed_by: str | None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Checkpoint":
        file = Safetensors.read(path)
        kept = json.loads(file.metadata.get(_KEPT, "[]"))
        values = {n: entry.values(f"'{n}' in '{path}'") for n, entry in file.entries.items() if n not in kept}
        bf16 = frozenset(name for name, entry in file.entries.items() if entry.dtype is DType.bf16)
        return cls(values, bf16, file.metadata.get(_SUMMED_BY))


def write_checkpoint(
    path: str | os.PathLike[str], entries: Mapping[str, Entry], summed_by: str | None
) -> None:
    """A file that was there keeps its other tensors, and a failure leaves it whole."""
    with replacing(path, SAFETENSORS) as file:
        is_merged = Path(path).is_file() and kind_of(Path(path))
        old = Safetensors.read(path) if is_merged else Safetensors({})
        metadata = {key: text for key, text in old.metadata.items() if key not in (_KEPT, _SUMMED_BY)}
        if summed_by:
            metadata[_SUMMED_BY] = summed_by
        if kept := [name for name in old.entries if name not in entries]:
            metadata[_KEPT] = json.dumps(kept)
        Safetensors({**old.entries, **entries}, metadata).write(file)
