"""The results of a Dynamo graph that share memory with an argument, or with each other.

The code after a graph break may write to one and read the other. A compiled model returns only new tensors,
so it computes the tensor that owns the memory, and the views are taken afterwards.
"""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.multiprocessing.reductions import StorageWeakRef

from ferrule.errors import ModelError


@dataclass(frozen=True)
class Source:
    """The node that first has a result's memory, and its place among the arguments if it is one."""

    name: str
    argument: int | None
    keeps_gradient: bool


def _example(node: object) -> Tensor | None:
    value = node.meta.get("example_value") if isinstance(node, fx.Node) else None
    return value if isinstance(value, Tensor) and value.layout is torch.strided else None


def find_sources(module: fx.GraphModule) -> dict[int, Source]:
    """By the place of each result that shares its memory."""
    arguments, (results,) = module.graph.find_nodes(op="placeholder"), module.graph.output_node().args
    first: dict[StorageWeakRef, fx.Node] = {}
    owners: dict[fx.Node, fx.Node] = {}
    for node in module.graph.nodes:
        if (value := _example(node)) is not None:
            owners[node] = first.setdefault(StorageWeakRef(value.untyped_storage()), node)
    listed: Any = results
    counts = Counter(owners.get(result) for result in listed)
    return {
        index: Source(
            owner.name,
            arguments.index(owner) if owner in arguments else None,
            result.meta["example_value"].requires_grad,
        )
        for index, result in enumerate(listed)
        if (owner := owners.get(result)) and (owner in arguments or counts[owner] > 1)
    }


def with_sources(module: fx.GraphModule, sources: Mapping[int, Source]) -> fx.GraphModule:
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


class Aliases:
    """For one set of shapes. Tracing calls `split`, which learns where each view lies in its source."""

    def __init__(self, sources: Mapping[int, Source]) -> None:
        self._sources = sources
        # The places of the values that the compiled model returns.
        self.computed: list[int] = []
        self._count = 0
        self._views: dict[int, _Layout] = {}
        self._owners: dict[str, tuple[int, _Layout]] = {}

    def split(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """Takes what the graph of `with_sources` returns, and leaves what has to be computed."""
        self._count = len(values) - len(self._sources)
        for place, (index, source) in enumerate(self._sources.items(), self._count):
            view, owner = values[index], values[place]
            if view.dtype != owner.dtype:
                raise ModelError(f"a result is a view of {owner.dtype} memory as {view.dtype}")
            self._views[index] = _layout(view, owner)
            if source.argument is None:
                self._owners.setdefault(source.name, (place, _layout(owner, owner)))
        plain = [index for index in range(self._count) if index not in self._sources]
        self.computed = [*plain, *(place for place, _ in self._owners.values())]
        return tuple(values[index] for index in self.computed)

    def join(self, results: dict[int, Any], arguments: Sequence[Any]) -> tuple[Any, ...]:
        """The graph's results, from the computed values by their places."""
        for place, layout in self._owners.values():
            if (y := results[place]).stride() != layout.strides:
                results[place] = y.new_empty_strided(layout.shape, layout.strides).copy_(y)
        for index, source in self._sources.items():
            is_computed, layout = source.argument is None, self._views[index]
            owner = results[self._owners[source.name][0]] if is_computed else arguments[source.argument or 0]
            owner = owner if source.keeps_gradient else owner.detach()
            results[index] = owner.as_strided(
                layout.shape, layout.strides, owner.storage_offset() + layout.offset
            )
        return tuple(results[index] for index in range(self._count))


def _layout(view: Tensor, owner: Tensor) -> _Layout:
    return _Layout(tuple(view.shape), view.stride(), int(view.storage_offset() - owner.storage_offset()))
