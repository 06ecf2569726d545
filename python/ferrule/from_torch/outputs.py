"""Declares a translated program's outputs."""

import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind
from torch.utils import _pytree as pytree

from ferrule.composites.checks import any_of
from ferrule.from_torch.forms.selections import Selection
from ferrule.from_torch.graph import Translation
from ferrule.from_torch.tensors import as_traced, is_empty, memory_order
from ferrule.net import Value
from ferrule.net.failures import WRONG_SIZE
from ferrule.translation.imported import Order

# Further outputs end in these: the count of a selection, and the next value of an input.
COUNT, UPDATED = _OWN_SUFFIXES = ".count", ".updated"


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


def _port_names(program: ExportedProgram) -> list[str]:
    """The results in a dict go by their keys, unless two ports could then have one name."""
    results = [spec.arg for spec, _ in outputs_of(program) if spec.kind is OutputKind.USER_OUTPUT]
    tree = program.call_spec.out_spec
    pairs = zip(_paths(tree), results, strict=True)
    names = [".".join(path) for path, result in pairs if not isinstance(result, ConstantArgument)]
    is_clear = len(set(names)) == len(names) and all(x and not x.endswith(_OWN_SUFFIXES) for x in names)
    return names if _keys(tree) and is_clear else [f"output{index}" for index in range(len(names))]


def _keys(tree: pytree.TreeSpec) -> Sequence[object]:
    if not (isinstance(tree.type, type) and issubclass(tree.type, Mapping)):
        return ()
    keys = tree.context[1] if tree.type is defaultdict else tree.context
    return keys if isinstance(keys, list | tuple) and len(keys) == tree.num_children else ()


def _paths(tree: pytree.TreeSpec) -> list[tuple[str, ...]]:
    if tree.is_leaf():
        return [()]
    children = zip(_keys(tree) or range(tree.num_children), tree.children(), strict=True)
    return [(str(key), *path) for key, child in children for path in _paths(child)]


def declare_outputs(
    program: ExportedProgram, translation: Translation, given: Mapping[str, Order] | None, takes_empties: bool
) -> Outputs:
    outputs = Outputs()
    nodes = dict(zip(_port_names(program), output_nodes(program), strict=True))
    with_data = {name: node for name, node in nodes.items() if not is_empty(node.meta.get("val"))}
    # If every result is empty, each is refused.
    for name, node in ((takes_empties and with_data) or nodes).items():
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


def with_failure(
    outputs: Mapping[str, Value], translation: Translation, updates: Container[str]
) -> Mapping[str, Value]:
    """Adds the output that says whether a check failed. Floats show that too, as NaN, except `updates`."""
    if not translation.checks.conditions:
        return outputs
    net, fails = translation.builder, any_of(translation.checks.conditions)
    floats = {name: y for name, y in outputs.items() if y.dtype.is_float and name not in updates}
    marked = {name: net.select(fails, math.nan, y) for name, y in floats.items()}
    return {**outputs, **marked, WRONG_SIZE: fails}


def _declare_bounded(outputs: Outputs, name: str, x: Selection) -> None:
    counter = name + COUNT
    outputs.values |= {name: x.filled(0), counter: x.mask.count}
    outputs.counts[name] = [counter if axis == x.axis else "" for axis in range(x.rank)]


def _order_of(traced: Any) -> Order | None:
    return memory_order(as_traced(traced)) if isinstance(traced, Tensor) else None
