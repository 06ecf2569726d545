"""Pairs of an input and an output, such as a cache's past and present, that the user makes one state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ferrule.dimensions import Pattern
from ferrule.errors import InputError


@dataclass(frozen=True)
class State:
    """It starts as zeros."""

    shape: tuple[int, ...]
    # The output that has its next value.
    present: str


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    initialized = {tensor.name for tensor in graph.initializer}
    return [port for port in graph.input if port.name not in initialized]


def split_off_states(
    graph: onnx.GraphProto, patterns: Sequence[Pattern], pairs: Any
) -> tuple[list[Pattern], dict[str, State]]:
    """The patterns of the inputs that remain, and the states by the names of the others."""
    inputs = dict(zip((port.name for port in fed_inputs(graph)), patterns, strict=True))
    if not isinstance(pairs := pairs or {}, Mapping):
        raise InputError(f"states must be a mapping from inputs to outputs, got {type(pairs).__name__}")
    states, outputs = {}, [port.name for port in graph.output]
    for past, present in pairs.items():
        for role, name, names in ("input", past, inputs), ("output", present, outputs):
            if name not in names:
                raise InputError(f"states: the model has no {role} named {name!r}; it has {list(names)}")
        shape = tuple(size for size in inputs[past] if isinstance(size, int))
        if shape != tuple(inputs[past]):
            raise InputError(f"states: the shape of '{past}' must be fixed, but it has a dynamic dimension")
        states[past] = State(shape, present)
    return [pattern for name, pattern in inputs.items() if name not in states], states
