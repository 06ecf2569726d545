"""Finds where a model uses a size in a way that translations at a few sizes would not show.

An extent that is a polynomial of the sizes shows at any two of them. A size that becomes a value does not,
since the importer folds constants: `n // 16 % 2` may be 0 at every size that is tried.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from ferrule.from_torch.graph import all_arguments, needed_nodes
from ferrule.from_torch.lines import line_of_node

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# The arguments that only say how far a result reaches.
_EXTENTS = ("size", "repeats")
_ENDS = ("arange.end", "slice.end")
# Beside pointwise ops, these give the same elements at the start of an axis, however long it is.
_KEEP_PLACES = """
    _to_copy alias clone copy cumprod cumsum detach expand fill full_like lift_fresh_copy permute squeeze
    unsqueeze
"""
# These and the other views may not. Samples show that as long as the result still grows with the size.
_REARRANGE = "_unsafe_index _unsafe_view bmm cat embedding index matmul mm repeat"
_PARTS = ("select", "slice")
_SCATTERS = ("select_scatter", "slice_scatter")


def uneven_uses(program: ExportedProgram, is_polynomial: Callable[[Any], bool]) -> Iterator[tuple[Any, str]]:
    """Each such expression of sizes, with what the model does with it."""
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    weights = program.state_dict
    variable = {node for spec, node in pairs if spec.kind is InputKind.USER_INPUT or spec.target in weights}
    needed = needed_nodes(program.graph)
    rearranged: set[fx.Node] = set()
    for node in filter(needed.__contains__, program.graph.nodes):
        if isinstance(node.meta.get("val"), _SYMBOLIC):
            continue
        if not variable.isdisjoint(node.all_input_nodes):
            variable.add(node)
        if node.op == "output":
            yield from ((size, "the model returns its size") for size in _sizes_in(node.args))
        elif isinstance(node.target, OpOverload):
            uses = list(_uses(node, node.target, node not in variable, is_polynomial))
            if node not in variable:
                lost = _lost_sizes(node, node.target, rearranged)
                uses += [(size, "computes a constant from its size") for size in lost]
            for size, use in uses:
                yield size, f"{node.target} at {line_of_node(node) or node.name} {use}"


def _uses(
    node: fx.Node, op: OpOverload, is_folded: bool, is_polynomial: Callable[[Any], bool]
) -> Iterator[tuple[Any, str]]:
    extents = _extents(node)
    for argument, given in zip(op._schema.arguments, all_arguments(node, op), strict=True):
        is_index = "SymInt" in str(argument.real_type) and not is_folded
        if is_index or argument.name in _EXTENTS or f"{op._opname}.{argument.name}" in _ENDS:
            extents += _sizes_in(given)
        else:
            yield from ((size, "uses its size as a value") for size in _sizes_in(given))
    yield from ((size, f"has the uneven extent {size}") for size in extents if not is_polynomial(size))


def _lost_sizes(node: fx.Node, op: OpOverload, rearranged: set[fx.Node]) -> list[Any]:
    """The operands' extents that may decide the elements of a constant. Keeps `rearranged` up to date."""
    sizes = [size for operand in node.all_input_nodes for size in _extents(operand)]
    if not sizes:
        return []
    names = (argument.name for argument in op._schema.arguments)
    named = dict(zip(names, all_arguments(node, op), strict=True))
    if not (keeps_places := _keeps_places(op, named)) and not _rearranges(node, op, named):
        return sizes
    if not (keeps_places and rearranged.isdisjoint(node.all_input_nodes)):
        rearranged.add(node)
    elif op._opname in _PARTS:
        return []
    kept = {symbol for size in _extents(node) for symbol in size.free_symbols}
    return [size for size in sizes if not size.free_symbols <= kept]


def _keeps_places(op: OpOverload, named: Mapping[str, Any]) -> bool:
    if op._opname == "cat":
        return all(_is_static(part, named["dim"]) for part in named["tensors"][:-1])
    if op._opname in (*_PARTS, *_SCATTERS):
        # Where a slice ends does not move its elements.
        names = ("index", "start", "end") if op._opname in _SCATTERS else ("index", "start")
        from_end = _is_static(named["self"], named["dim"])
        bounds = [named.get(name) or 0 for name in names]
        return all(isinstance(bound, int) and (bound >= 0 or from_end) for bound in bounds)
    return torch.Tag.pointwise in op.tags or op._opname in _KEEP_PLACES.split()


def _rearranges(node: fx.Node, op: OpOverload, named: Mapping[str, Any]) -> bool:
    if op._opname in (*_PARTS, *_SCATTERS):
        return False
    if op.is_view or op._opname in _REARRANGE.split():
        return True
    axes = pytree.tree_leaves(named.get("dim", named.get("dims")))
    return bool(axes) and all(axis is not None and _is_static(node.all_input_nodes[0], axis) for axis in axes)


def _is_static(node: fx.Node, axis: int) -> bool:
    shape = node.meta["val"].shape
    return all(isinstance(size, int) for size in shape) or isinstance(shape[axis], int)


def _sizes_in(argument: Any) -> list[Any]:
    values = [each.meta.get("val") for each in pytree.tree_leaves(argument) if isinstance(each, fx.Node)]
    return [value.node.expr for value in values if isinstance(value, _SYMBOLIC)]


def _extents(node: fx.Node) -> list[Any]:
    tensors = [value for value in pytree.tree_leaves(node.meta.get("val")) if isinstance(value, Tensor)]
    sizes: list[Any] = [size for x in tensors for size in x.shape]
    return [size.node.expr for size in sizes if isinstance(size, torch.SymInt)]
