"""How the caller's tensors and names relate to a model's ports and weights. An artifact holds this."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ferrule.errors import InputError
from ferrule.net.failures import FAILURES
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensors import Tensor, is_being_recorded, is_writable, overwrite, share_memory
from ferrule.translation.imported import Flatten, Imported


@dataclass(frozen=True)
class Calling:
    """The `calling` of `ferrule inspect --json`. `Imported` explains the fields."""

    input_orders: Mapping[str, Sequence[int]]
    output_orders: Mapping[str, Sequence[int]]
    unused_weights: Sequence[str]
    aliases: Mapping[str, str]
    overlaps: Sequence[Sequence[str]]
    updated_inputs: Mapping[str, str]
    counts: Mapping[str, Sequence[str]]
    fixed_weights: Mapping[str, str] = field(default_factory=dict)
    scaled_weights: Sequence[str] = ()

    @classmethod
    def of(cls, imported: Imported) -> "Calling":
        return cls(
            dict(imported.input_orders),
            dict(imported.output_orders),
            sorted(imported.unused_weights),
            dict(imported.aliases),
            imported.overlaps,
            dict(imported.updated_inputs),
            dict(imported.counts),
            dict(imported.fixed_weights),
            sorted(imported.scaled_weights),
        )

    def check_updatable(self, inputs: Mapping[str, Tensor]) -> None:
        """An update is written after the run, so no other input may be waiting to see it."""
        for name in inputs.keys() & self.updated_inputs.values():
            if not is_writable(inputs[name]):
                raise InputError(
                    f"the model updates input '{name}', so it must be a tensor that can be written"
                )
            for other in inputs.keys() - {name}:
                if share_memory(inputs[name], inputs[other]):
                    raise InputError(f"the model updates input '{name}', which shares memory with '{other}'")

    def results(self, outputs: Mapping[str, Tensor], inputs: Mapping[str, Tensor]) -> list[Tensor]:
        """Updates the caller's inputs, and gives the other outputs, each cut down to its count."""
        for name in outputs.keys() & FAILURES.keys():
            if not is_being_recorded(outputs[name]) and outputs[name]:
                raise InputError(FAILURES[name])
        for output, name in self.updated_inputs.items():
            if name in inputs:
                overwrite(inputs[name], outputs[output])
        counters = {name for names in self.counts.values() for name in names if name}
        sizes = {name: int(outputs[name]) for name in counters}
        return [
            y[tuple(slice(sizes.get(count)) for count in self.counts[name])] if name in self.counts else y
            for name, y in outputs.items()
            if name not in counters and name not in self.updated_inputs and name not in FAILURES
        ]

    def file(self) -> Scratch:
        """For the compiler's `--calling`."""
        return Scratch(json.dumps(asdict(self)).encode())


def in_order(
    names: Collection[str], flatten: Flatten | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Sequence[Tensor]:
    """The tensor that a call gives for each of the inputs `names`."""
    if flatten:
        return flatten(args, kwargs)
    named = by_name(names, args, kwargs)
    if missing := [name for name in names if name not in named]:
        raise InputError(f"no value was given for the inputs {missing}")
    return [named[name] for name in names]


def by_name(
    names: Collection[str], args: Sequence[Tensor], kwargs: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    if len(args) > len(names):
        raise InputError(f"the model has the inputs {list(names)}, but got {len(args)} arguments")
    named = dict(zip(names, args, strict=False))
    for name, value in kwargs.items():
        if name not in names:
            raise InputError(f"the model has no input named '{name}'; it has {list(names)}")
        if name in named:
            raise InputError(f"input '{name}' is given twice")
        named[name] = value
    return named
