"""Declares a translated program's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.utils import _pytree as pytree

from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.graph import Translation
from ferrule.from_torch.tensors import as_traced, is_empty, memory_order
from ferrule.imported import Order
from ferrule.net import Value


@dataclass
class Outputs:
    """By the names of the ports. `Imported` explains the orders and the counts."""

    values: dict[str, Value] = field(default_factory=dict)
    orders: dict[str, Order] = field(default_factory=dict)
    counts: dict[str, Sequence[str]] = field(default_factory=dict)


def outputs_of(program: ExportedProgram) -> list[tuple[Any, fx.Node]]:
    """Each result's specification, with its node."""
    nodes = pytree.tree_leaves(program.graph.output_node().args)
    return list(zip(program.graph_signature.output_specs, nodes, strict=True))


def output_nodes(program: ExportedProgram) -> list[fx.Node]:
    """Those that the caller gets."""
    return [
        node
        for spec, node in outputs_of(program)
        if spec.kind is OutputKind.USER_OUTPUT and not isinstance(spec.arg, ConstantArgument)
    ]


def declare_outputs(
    program: ExportedProgram, translation: Translation, given: Mapping[str, Order] | None, takes_empties: bool
) -> Outputs:
    outputs = Outputs()
    nodes = dict(enumerate(output_nodes(program)))
    with_data = {index: node for index, node in nodes.items() if not is_empty(node.meta.get("val"))}
    # If every result is empty, each is refused.
    for index, node in ((takes_empties and with_data) or nodes).items():
        name = f"output{index}"
        with translation.refusing("output", name), translation.builder.located(name):
            if selection := translation.selection(node):
                _declare_bounded(outputs, name, selection.packed())
                continue
            value = translation.value(node)
            order = given.get(name) if given is not None else _order_of(node.meta["val"])
            if order and len(order) == value.rank:
                value, outputs.orders[name] = translation.builder.transpose(value, order), order
            outputs.values[name] = value
    return outputs


def _declare_bounded(outputs: Outputs, name: str, x: Selection) -> None:
    counter = f"{name}.count"
    outputs.values |= {name: x.filled(0), counter: x.mask.count}
    outputs.counts[name] = [counter if axis == x.axis else "" for axis in range(x.rank)]


def _order_of(traced: Any) -> Order | None:
    return memory_order(as_traced(traced)) if isinstance(traced, Tensor) else None
