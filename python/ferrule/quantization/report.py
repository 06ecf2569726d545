"""Which layers lose the most by being quantised."""

import json
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class QuantizedLayer:
    # As `keep_float` takes it.
    name: str
    # Of its quantised result against its float result, relative, both on the float model's activations.
    error: float


@dataclass(frozen=True)
class QuantizationReport:
    """The quantised layers, the worst first. It prints as a table."""

    layers: tuple[QuantizedLayer, ...]

    @classmethod
    def from_json(cls, text: str) -> "QuantizationReport":
        return cls(tuple(QuantizedLayer(each["layer"], float(each["error"])) for each in json.loads(text)))

    def __iter__(self) -> Iterator[QuantizedLayer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, rank: int) -> QuantizedLayer:
        return self.layers[rank]

    def table(self, top: int = 10) -> str:
        """The `top` worst layers."""
        rows = [f"{each.error:8.2%}  {each.name}" for each in self.layers[:top]]
        if rest := self.layers[top:]:
            rows.append(f"{rest[0].error:8.2%}  or less in {len(rest)} more")
        return "\n".join([f"{'Error':>8}  Layer", *rows])

    def __str__(self) -> str:
        return self.table()
