"""What a program changes in place: the module's own tensors, which become states, and its inputs."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from ferrule.composites.randomness import draw_seed
from ferrule.errors import ModelError
from ferrule.from_torch.graph import Translation, sources_of
from ferrule.from_torch.lasting_indices import may_miss
from ferrule.from_torch.outputs import UPDATED, Outputs, outputs_of
from ferrule.from_torch.sharing import find_owner, identity
from ferrule.from_torch.tensors import deferred, is_empty
from ferrule.net import Value
from ferrule.net.shapes import require
from ferrule.translation.imported import Order

_OF_THE_MODULE = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
_UPDATE = "an update in place"


def _changes(program: ExportedProgram, *kinds: OutputKind) -> Iterator[tuple[str, fx.Node]]:
    """The name of each changed tensor, with its next value."""
    for spec, node in outputs_of(program):
        if spec.kind in kinds and not is_empty(node.meta.get("val")):
            yield spec.target, node


def lasting_accesses(program: ExportedProgram) -> set[fx.Node]:
    """The nodes whose indices may be out of range, on which a changed tensor's next value depends."""
    changes = _changes(program, *_OF_THE_MODULE, OutputKind.USER_INPUT_MUTATION)
    return set(filter(may_miss, sources_of(program.graph, [node for _, node in changes])))


def _next_value(translation: Translation, target: Value, node: fx.Node) -> Value:
    """The tracer drops a last `copy_`, and with it any conversion and broadcast."""
    value = translation.value(node)
    if value.type == target.type:
        return value
    copied: Value = translation.inline(torch.ops.aten.copy.default, target, value)
    return copied


@dataclass(frozen=True)
class Effects:
    """What a call changes. The branches of a dynamic model all declare what any of them changes."""

    # The paths of buffers and parameters.
    tensors: frozenset[str]
    # The names of placeholders.
    inputs: frozenset[str]
    first_seed: Callable[[], int]

    @classmethod
    def of(cls, *programs: ExportedProgram, first_seed: Callable[[], int] = draw_seed) -> "Effects":
        def changed(*kinds: OutputKind) -> frozenset[str]:
            return frozenset(name for program in programs for name, _ in _changes(program, *kinds))

        return cls(
            changed(*_OF_THE_MODULE), changed(OutputKind.USER_INPUT_MUTATION), functools.cache(first_seed)
        )


class States:
    def __init__(
        self,
        program: ExportedProgram,
        translation: Translation,
        names: Mapping[str, str],
        changed: Collection[str],
    ) -> None:
        """Declares a state for each tensor that is `changed`.

        `names` are those of the weights. A state outside the `state_dict` need not be in a weights file.
        """
        self._program, self._translation = program, translation
        held: dict[str, Any] = {**program.constants, **program.state_dict}
        self._tensors = {path: x for path, x in held.items() if isinstance(x, Tensor)}
        paths = sorted(self._tensors.keys() & changed)
        changing = {identity(self._tensors[path]): path for path in paths}
        owners = {*names, *program.graph_signature.buffers} & self._tensors.keys()
        # By path. Tied tensors are one state.
        self.names = {
            path: names.get(first, first)
            for path in owners
            if (first := changing.get(identity(self._tensors[path])))
        }
        self._values: dict[str, Value] = {}
        for path in changing.values():
            with translation.refusing(_UPDATE, path), translation.builder.located(self.names[path]):
                self._values[self.names[path]] = self._declare(path, starts=path not in names)

    def updates(self) -> dict[Value, Value]:
        """Ask once the graph is translated."""
        updates: dict[Value, Value] = {}
        for path, node in _changes(self._program, *_OF_THE_MODULE):
            with self._translation.refusing(_UPDATE, path):
                if state := self._values.get(self.names[path]):
                    require(state not in updates, "it is tied to another tensor that is changed too")
                    updates[state] = _next_value(self._translation, state, node)
        return updates

    def _declare(self, path: str, starts: bool) -> Value:
        tensor = self._tensors[path]
        others = {other: x for other, x in self._tensors.items() if self.names.get(other) != self.names[path]}
        if other := find_owner(tensor, others):
            raise ModelError(
                f"it shares memory with '{other}', which would not follow; take that view in forward"
            )
        require(tensor.dtype is not torch.float64, "a state cannot be float64")
        return self._translation.builder.state(self.names[path], deferred(tensor), starts=starts)


def declare_updated_inputs(
    program: ExportedProgram,
    translation: Translation,
    outputs: Outputs,
    ports: Mapping[str, str],
    orders: Mapping[str, Order],
) -> dict[str, str]:
    """Adds an output for the next value of each input in `ports`, which go by their placeholders."""
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    nodes = placeholders | dict(_changes(program, OutputKind.USER_INPUT_MUTATION))
    updated = {}
    for placeholder, port in ports.items():
        name = port + UPDATED
        with translation.refusing(_UPDATE, port), translation.builder.located(name):
            value = _next_value(translation, translation.value(placeholders[placeholder]), nodes[placeholder])
            if order := orders.get(port):
                value, outputs.orders[name] = translation.builder.transpose(value, order), order
            outputs.values[name], updated[name] = value, port
    return updated
