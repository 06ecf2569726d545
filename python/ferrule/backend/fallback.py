"""Cuts a graph into pieces. PyTorch runs the ops that Ferrule lacks, and Ferrule those between them."""

import itertools
import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from ferrule.from_torch.dynamo_sizes import is_size, traced_value
from ferrule.from_torch.tensors import has_element_type


def left_to_pytorch(graph: fx.Graph, refused: Collection[str]) -> set[fx.Node]:
    """The refused ops, and those around them whose operands or results no model can take or return."""
    ops, left = _ops(graph), {node for node in graph.nodes if node.name in refused}
    left |= {node for node in ops if _changes_mode(node)}
    while True:
        runs = _runs(ops, left)
        pieces = {node: number for number, run in enumerate(runs) for node in run}
        stranded = {
            end
            for user in graph.nodes
            for node in user.all_input_nodes
            if node.op != "get_attr" and pieces.get(node) != pieces.get(user) and not _is_portable(node)
            for end in (node, user)
            if end in pieces
        }
        stranded.update(*map(_readers_of_changing_aliases, runs))
        if stranded <= left:
            return left
        left |= stranded


def warn_of_fallback(causes: Iterable[str]) -> None:
    heading = 'part of the model runs in PyTorch; pass options={"fallback": False} to refuse it instead:'
    warnings.warn("\n  ".join([heading, *causes]), stacklevel=2)


@dataclass(frozen=True)
class _Piece:
    run: Callable[..., Sequence[Any]]
    arguments: Sequence[fx.Node]
    results: Sequence[fx.Node]
    # The values that nothing after it reads.
    spent: Sequence[fx.Node]


class Pieces:
    def __init__(
        self,
        module: fx.GraphModule,
        left: Collection[fx.Node],
        compile_piece: Callable[[fx.GraphModule], Callable[..., Sequence[Any]]],
    ) -> None:
        self._arguments = module.graph.find_nodes(op="placeholder")
        (self._results,) = module.graph.output_node().args
        self._pieces: list[_Piece] = []
        # A piece's shapes may follow from sizes that none of its tensors has.
        sizes = [node for node in self._arguments if is_size(traced_value(node))]
        read_later = set(module.graph.output_node().all_input_nodes)
        for nodes in reversed(_runs(_ops(module.graph), left)):
            own = set(nodes)
            read = dict.fromkeys([*sizes, *(x for node in nodes for x in node.all_input_nodes)])
            arguments = [x for x in read if x not in own and x.op != "get_attr"]
            results = [node for node in nodes if node in read_later]
            piece = _extracted(module, nodes, arguments, results)
            run = piece.forward if nodes[0] in left else compile_piece(piece)
            self._pieces.insert(
                0, _Piece(run, arguments, results, [x for x in arguments if x not in read_later])
            )
            read_later.update(arguments)

    def run(self, *arguments: Any) -> Any:
        values = dict(zip(self._arguments, arguments, strict=True))
        for piece in self._pieces:
            values.update(zip(piece.results, piece.run(*map(values.get, piece.arguments)), strict=True))
            for node in piece.spent:
                del values[node]
        return tuple(fx.map_arg(self._results, values.__getitem__))  # type: ignore[arg-type]


def _ops(graph: fx.Graph) -> list[fx.Node]:
    return [node for node in graph.nodes if node.op.startswith("call_")]


def _runs(ops: Sequence[fx.Node], left: Collection[fx.Node]) -> list[list[fx.Node]]:
    """The order stays, since an op may change a tensor or a mode."""
    return [list(run) for _, run in itertools.groupby(ops, left.__contains__)]


def _changes_mode(node: fx.Node) -> bool:
    """An op with no result may enter autocast or `no_grad`, which must then last beyond its piece."""
    kinds = Tensor | int | float | torch.SymInt | torch.SymFloat | torch.SymBool
    has_result = any(isinstance(x, kinds) for x in pytree.tree_leaves(traced_value(node)))
    return not has_result and node.target is not operator.setitem


def _is_portable(node: fx.Node) -> bool:
    """Whether a model can take and return its value."""
    if not isinstance(x := traced_value(node), Tensor):
        return is_size(x)
    is_plain = x.layout is torch.strided and not is_functorch_wrapped_tensor(x)
    return is_plain and has_element_type(x) and not free_unbacked_symbols(x)


def _readers_of_changing_aliases(run: Sequence[fx.Node]) -> set[fx.Node]:
    """A model writes an input after its run, too late for another input that shares the memory."""
    own, sharing = set(run), defaultdict(set)
    for node in {x for user in run for x in user.all_input_nodes} - own:
        if _is_portable(node) and isinstance(x := traced_value(node), Tensor) and _may_change(x):
            sharing[StorageWeakRef(x.untyped_storage())].add(node)
    return own & {
        user for nodes in sharing.values() if len(nodes) > 1 for node in nodes for user in node.users
    }


def _may_change(traced: Tensor) -> bool:
    """Inference mode does not count changes."""
    return traced.is_inference() or traced._version > 0


def _extracted(
    module: fx.GraphModule, nodes: Sequence[fx.Node], arguments: Sequence[fx.Node], results: Sequence[fx.Node]
) -> fx.GraphModule:
    graph, copies = fx.Graph(), {}
    for node in arguments:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in nodes:
        copies[node] = graph.node_copy(node, lambda x: copies[x] if x in copies else graph.node_copy(x))
    graph.output(tuple(copies[node] for node in results))
    return fx.GraphModule(module, graph)
