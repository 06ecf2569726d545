"""Exports a graph of Dynamo or AOTAutograd, for the importer."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, fx, nn
from torch.export import ExportedProgram

from ferrule.backend.aliasing import Results
from ferrule.errors import UnsupportedError
from ferrule.from_torch.dynamo_sizes import is_data
from ferrule.from_torch.importer import import_program
from ferrule.from_torch.lines import place_of_node
from ferrule.from_torch.outputs import output_nodes
from ferrule.from_torch.program import decomposed, example_arguments, export
from ferrule.net import Builder

_ORIGIN = "ferrule.origin"


class OfTensors(nn.Module):
    """A graph whose other arguments are fixed, or are read from the shapes of its tensors."""

    def __init__(
        self, results: Results, arguments: Sequence[Any], axes: Mapping[int, tuple[int, int]]
    ) -> None:
        """`axes` has, by the place of a size among the arguments, a tensor's number and its axis."""
        super().__init__()
        # As a submodule, the graph would have its constants taken for weights.
        self.run: Callable[..., Any] = results.graph.forward
        self._computed, self._axes = results.computed, axes
        self._fixed = {
            index: value.detach() if isinstance(value, Tensor) else value
            for index, value in enumerate(arguments)
            if not is_data(value)
        }

    def forward(self, *tensors: Tensor) -> Any:
        arguments: list[Any] = list(tensors)
        for index, value in self._fixed.items():
            number, axis = self._axes.get(index, (None, 0))
            arguments.insert(index, value if number is None else tensors[number].shape[axis])
        values = self.run(*arguments)
        return tuple(values[index] for index in self._computed)

    def exported(self, arguments: Sequence[Any]) -> ExportedProgram:
        return export(self, example_arguments(tuple(filter(is_data, arguments))))


def refused_nodes(results: Results, arguments: Sequence[Any]) -> set[str]:
    """The names of the graph's nodes that the importer refuses a part of."""
    marked = fx.GraphModule(results.graph, copy.deepcopy(results.graph.graph))
    for node in marked.graph.nodes:
        node.meta["custom"] = {_ORIGIN: node.name}
    module = OfTensors(results, arguments, {})
    # An interpreter passes each node's notes on to the ops that are traced from it.
    module.run = fx.Interpreter(marked).run
    program = decomposed(module.exported(arguments))
    try:
        import_program(program, program, None, Builder(), takes_empties=True)
    except UnsupportedError as error:
        places = {place for _, place, _ in error.ops}
        nodes = [node for node in program.graph.nodes if place_of_node(node) in places]
        # An op may lack one of its results, which shows only where that is returned.
        nodes += [node for number, node in enumerate(output_nodes(program)) if f"output{number}" in places]
        notes = [node.meta.get("custom", {}) for node in nodes]
        return {note[_ORIGIN] for note in notes if _ORIGIN in note}
    return set()
