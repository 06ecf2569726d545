"""`torch.compile(model, backend="ferrule")`.

Dynamo passes parameters and buffers as arguments, and they stay inputs of the compiled graph. Nothing
reveals a write through `parameter.data`, so any copy of a weight could go stale.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ferrule import api
from ferrule.aliasing import Aliases, find_sources, with_sources
from ferrule.compiled import CompiledModel
from ferrule.errors import InputError
from ferrule.from_torch.program import example_arguments, export

_OPTIONS = ("device", "precision", "tune", "target")
_Kind = tuple[torch.dtype, torch.device]


def _is_data(argument: object) -> bool:
    """False for a size, an empty tensor, and a Python float, which Dynamo wraps once it has varied."""
    if not isinstance(argument, torch.Tensor) or argument.numel() == 0:
        return False
    is_number = argument.dtype is torch.float64 and argument.dim() == 0 and argument.is_cpu
    return argument.requires_grad or not is_number


def _signature(argument: Any) -> Hashable:
    if not isinstance(argument, torch.Tensor):
        return repr(argument)
    if _is_data(argument) or argument.numel() == 0:
        return argument.shape, argument.stride()
    return repr(argument.item())


def _traced_kind(node: object) -> _Kind | None:
    value = node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
    return (value.dtype, value.device) if isinstance(value, torch.Tensor) else None


def _is_on_numbers(graph: torch.fx.Graph) -> bool:
    """Whether every op gives a Python number, such as a size."""
    results = [node.meta.get("example_value") for node in graph.nodes if node.op.startswith("call_")]
    return all(
        isinstance(each, int | float | torch.SymInt | torch.SymFloat | torch.SymBool) for each in results
    )


class _Specialized(torch.nn.Module):
    """A graph with its sizes and numbers fixed, which leaves a function of tensors."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], aliases: Aliases) -> None:
        super().__init__()
        self.graph, self._aliases = graph, aliases
        self._fixed = {index: value for index, value in enumerate(arguments) if not _is_data(value)}

    def forward(self, *tensors: torch.Tensor) -> Any:
        arguments = list(tensors)
        for index, value in self._fixed.items():
            arguments.insert(index, value)
        return self._aliases.split(self.graph(*arguments))


def compile_graph(
    graph: torch.fx.GraphModule,
    _example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles at the first call with each set of shapes, where Dynamo cannot suppress an error."""
    settings = dict(options or {})
    if unknown := sorted(settings.keys() - _OPTIONS):
        raise InputError(f"the backend takes the options {_OPTIONS}, got {unknown}")
    if mode is not None and mode.startswith("max-autotune"):
        settings.setdefault("tune", True)
    if _is_on_numbers(graph.graph):
        return graph.forward
    sources = find_sources(graph)
    graph = with_sources(graph, sources)
    # A model returns all its results where its inputs were, but a graph may move them, or have no input.
    kinds = [_traced_kind(node) for node in pytree.tree_leaves(graph.graph.output_node().args)]
    models: dict[Hashable, tuple[CompiledModel | None, Aliases]] = {}

    def compile_for(arguments: Sequence[Any], tensors: Sequence[Any]) -> tuple[CompiledModel | None, Aliases]:
        aliases, examples = Aliases(sources), example_arguments(tensors)
        program = export(_Specialized(graph, arguments, aliases), examples)
        return api.compile(program, examples[0], **settings) if aliases.computed else None, aliases

    def run(*arguments: Any) -> Any:
        tensors = tuple(filter(_is_data, arguments))
        key = tuple(map(_signature, arguments))
        if key not in models:
            models[key] = compile_for(arguments, tensors)
        model, aliases = models[key]
        results = {
            index: y if (kind := kinds[index]) is None else torch.as_tensor(y, dtype=kind[0], device=kind[1])
            for index, y in zip(aliases.computed, model(*tensors) if model else (), strict=True)
        }
        return aliases.join(results, arguments)

    return run
