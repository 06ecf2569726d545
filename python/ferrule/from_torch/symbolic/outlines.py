"""What a program or a network computes, in a form that can be compared: without the names of its parts."""

from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from ferrule.from_torch.calling import result_structure
from ferrule.from_torch.symbolic.symbols import follows_from_sizes, number_of
from ferrule.net import Network, Value
from ferrule.net.attributes import Attribute, Elements
from ferrule.net.function import CONSTANT_PREFIX, content_of
from ferrule.net.statement import Region, Statement


def are_same_programs(a: ExportedProgram, b: ExportedProgram) -> bool:
    """At the sizes to which their symbols are bound."""

    def are_same(x: Any, y: Any) -> bool:
        are_alike = (
            isinstance(x, Tensor) and isinstance(y, Tensor) and (x.dtype, x.device) == (y.dtype, y.device)
        )
        return x is y or (are_alike and torch.equal(x, y))

    if a.constants.keys() != b.constants.keys() or _outline_of_program(a) != _outline_of_program(b):
        return False
    return all(are_same(x, b.constants[name]) for name, x in a.constants.items())


def _outline_of_program(program: ExportedProgram) -> object:
    meanings, ops = dict[fx.Node, str](), list[object]()
    for node in program.graph.nodes:
        if follows_from_sizes(traced := node.meta.get("val")):
            meanings[node] = repr(
                traced.node.expr if isinstance(traced, torch.SymFloat) else number_of(traced)
            )
        elif node.target is torch.ops.aten.contiguous.default:  # It is not traced where it does nothing.
            meanings[node] = meanings[node.all_input_nodes[0]]
        else:
            meanings[node] = f"%{len(ops)}"
            arguments = fx.map_arg((node.args, node.kwargs), lambda each: _Text(meanings[each]))
            # A subgraph is equal only to itself.
            ops.append((node if node.op == "get_attr" else node.target, repr(arguments)))
    sources = [(spec.kind, spec.target) for spec in program.graph_signature.input_specs]
    return ops, sources, result_structure(program)


class _Text(str):
    """It is written without quotes, so that a size which does not vary reads as a number does."""

    __repr__ = str.__str__


def outline_of(network: Network) -> object:
    (branch,), numbers = network.branches, dict[Value, int]()
    constants = {
        port.name: content_of(port.dtype.encode(network.weights[port.name]), port.dtype)
        for port in network.weight_ports
        if port.name.startswith(CONSTANT_PREFIX)
    }

    def value(x: Value) -> object:
        return numbers.setdefault(x, len(numbers)), x.shape, x.dtype

    def attribute(item: Attribute) -> object:
        if isinstance(item, Elements):
            return content_of(item.stored, item.dtype)
        return constants.get(item, item) if isinstance(item, str) else repr(item)

    def statement(each: Statement) -> object:
        clauses = {keyword: attribute(item) for keyword, item in each.attributes.items()}
        inner = [*map(region, each.regions)]
        return each.op, [*map(value, each.operands)], clauses, inner, [*map(value, each.results)]

    def region(body: Region) -> object:
        return [*map(value, body.arguments)], [*map(statement, body.statements)], [*map(value, body.yielded)]

    return region(branch.body), branch.signature.updates, set(branch.signature.conditions)
