"""What only Python needs to know of a model. It travels in the artifact, as a comment after the IR."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from ferrule.imported import Imported

_PREFIX = "\n// ferrule.python: "


@dataclass(frozen=True)
class Notes:
    input_orders: Mapping[str, Sequence[int]] = field(default_factory=dict)
    output_orders: Mapping[str, Sequence[int]] = field(default_factory=dict)
    unused_weights: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    overlaps: Sequence[Sequence[str]] = ()

    @classmethod
    def read(cls, source: str) -> "Notes":
        _, found, rest = source.rpartition(_PREFIX)
        return cls(**json.loads(rest.partition("\n")[0])) if found else cls()


def annotated_text(imported: Imported) -> str:
    notes = Notes(
        dict(imported.input_orders),
        dict(imported.output_orders),
        sorted(imported.unused_weights),
        dict(imported.aliases),
        imported.overlaps,
    )
    return f"{imported.network.text}{_PREFIX}{json.dumps(asdict(notes))}\n"
