"""How the caller's tensors and names relate to a model's ports and weights. An artifact holds this."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from ferrule.files import Scratch
from ferrule.imported import Imported


@dataclass(frozen=True)
class Calling:
    """The `calling` of `ferrule inspect --json`. `Imported` explains the fields."""

    input_orders: Mapping[str, Sequence[int]]
    output_orders: Mapping[str, Sequence[int]]
    unused_weights: Sequence[str]
    aliases: Mapping[str, str]
    overlaps: Sequence[Sequence[str]]

    @classmethod
    def of(cls, imported: Imported) -> "Calling":
        return cls(
            dict(imported.input_orders),
            dict(imported.output_orders),
            sorted(imported.unused_weights),
            dict(imported.aliases),
            imported.overlaps,
        )

    def file(self) -> Scratch:
        """For the compiler's `--calling`."""
        return Scratch(json.dumps(asdict(self)).encode())
