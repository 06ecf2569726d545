"""The results of a Dynamo graph that share memory with an argument, or with each other.

The code after a graph break may write to one and read the other. A compiled model returns only new tensors,
so it computes the tensor that owns the memory, and the views are taken afterwards.
"""

import copy
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree as pytree

from ferrule.errors import ModelError
from ferrule.from_torch.dynamo_sizes import is_size, traced_value


@dataclass(frozen=True)
class Source:
    """The node that first has a result's memory, and its place among the arguments if it is one."""

    name: str
    argument: int | None
    keeps_gradient: bool


def _example(node: object) -> Tensor | None:
    value = traced_value(node)
    has_memory = isinstance(value, Tensor) and value.layout is torch.strided
    return value if has_memory and not is_functorch_wrapped_tensor(value) else None


def _find_sources(module: fx.GraphModule, as_traced: Container[int] | None) -> dict[int, Source]:
    """By the place of each result that is to lie in memory as it was traced."""
    arguments, (results,) = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args
    first: dict[StorageWeakRef, fx.Node] = {}
    owners: dict[fx.Node, fx.Node] = {}
    for node in module.graph.nodes:
        if (value := _example(node)) is not None:
            memory = StorageWeakRef(value.untyped_storage())
            earliest = first.setdefault(memory, node)
            # No model returns a complex tensor, so its view as real numbers stands for the memory.
            if earliest not in arguments and traced_value(earliest).is_complex() and not value.is_complex():
                first[memory] = node
            owners[node] = first[memory]
    listed: Any = results
    counts = Counter(owners.get(result) for result in listed)
    return {
        index: Source(
            owner.name,
            arguments.index(owner) if owner in arguments else None,
            traced_value(result).requires_grad,
        )
        for index, result in enumerate(listed)
        if (owner := owners.get(result))
        and (owner in arguments or counts[owner] > 1 if as_traced is None else index in as_traced)
    }


def _with_sources(module: fx.GraphModule, sources: Mapping[int, Source]) -> fx.GraphModule:
    """A graph that returns each source too, after the results."""
    if not sources:
        return module
    graph = copy.deepcopy(module.graph)
    nodes, output = {node.name: node for node in graph.nodes}, graph.output_node()
    results: Any = output.args[0]
    output.args = ((*results, *(nodes[source.name] for source in sources.values())),)
    return fx.GraphModule(module, graph)


@dataclass(frozen=True)
class _Layout:
    shape: Sequence[int]
    strides: Sequence[int]
    # From the source's first element.
    offset: int

    def holding(self, x: Tensor) -> Tensor:
        """`x`, or a copy if its elements lie otherwise."""
        if x.stride() == self.strides:
            return x
        axes = zip(self.shape, self.strides, x.stride(), strict=True)
        if all(size <= 1 or wanted == given for size, wanted, given in axes):
            return x
        return x.new_empty_strided(self.shape, self.strides).copy_(x)


class Results:
    """Says which results of a graph are computed, and makes the others from those."""

    def __init__(self, module: fx.GraphModule, as_traced: Container[int] | None = None) -> None:
        """`as_traced` has the places of the results that keep their strides and share memory as in PyTorch.

        By default, they are those that share any. Each of the others is a new, dense tensor.
        """
        self._sources = _find_sources(module, as_traced)
        self.graph = _with_sources(module, self._sources)
        self._traced = [
            traced_value(node) for node in pytree.tree_leaves(self.graph.graph.output_node().args)
        ]
        self._count = len(self._traced) - len(self._sources)
        # The place of each result's source, and of each source that is no argument.
        self._places = dict(zip(self._sources, range(self._count, len(self._traced)), strict=True))
        self._owners = {
            s.name: self._places[index] for index, s in self._sources.items() if s.argument is None
        }
        self._sizes = [index for index, x in enumerate(self._traced) if is_size(x)]
        plain = [index for index in range(self._count) if index not in (*self._sources, *self._sizes)]
        # The places of the values that the compiled model returns.
        self.computed = [*plain, *self._owners.values()]

    def at(self, evaluate: Callable[[Any], int]) -> dict[int, Any]:
        """What `join` must know of one set of shapes. `evaluate` gives a symbolic number's value."""

        def layout(view: Tensor, owner: Tensor) -> _Layout:
            if view.dtype != owner.dtype:
                raise ModelError(f"a result is a view of {owner.dtype} memory as {view.dtype}")
            offset = evaluate(view.storage_offset()) - evaluate(owner.storage_offset())
            return _Layout(tuple(map(evaluate, view.shape)), tuple(map(evaluate, view.stride())), offset)

        pairs = self._places | {place: place for place in self._places.values()}
        layouts = {index: layout(self._traced[index], self._traced[place]) for index, place in pairs.items()}
        return layouts | {index: evaluate(self._traced[index]) for index in self._sizes}

    def join(
        self, computed: Sequence[Any], arguments: Sequence[Any], known: Mapping[int, Any]
    ) -> tuple[Any, ...]:
        """The graph's results. A model returns its own where its inputs were, but a graph may move them."""
        results = {index: known[index] for index in self._sizes}
        for index, y in zip(self.computed, computed, strict=True):
            like = self._traced[index]
            results[index] = (
                torch.as_tensor(y, dtype=like.dtype, device=like.device) if isinstance(like, Tensor) else y
            )
        for place in self._owners.values():
            results[place] = known[place].holding(results[place])
        for index, source in self._sources.items():
            if source.argument is None:
                owner = results[self._owners[source.name]]
            else:
                owner = known[self._places[index]].holding(arguments[source.argument])
            layout = known[index]
            owner = owner if source.keeps_gradient else owner.detach()
            results[index] = owner.as_strided(
                layout.shape, layout.strides, owner.storage_offset() + layout.offset
            )
        return tuple(results[index] for index in range(self._count))
