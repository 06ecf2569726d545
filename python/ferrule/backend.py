"""`torch.compile(model, backend="ferrule")`.

Dynamo passes parameters and buffers as arguments, and they stay inputs of the compiled graph. Nothing
reveals a write through `parameter.data`, so any copy of a weight could go stale.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram

from ferrule import api
from ferrule.aliasing import Results
from ferrule.compiled import CompiledModel
from ferrule.composites.randomness import GENERATOR, draw_seed
from ferrule.errors import CannotVaryError, CompileError, InputError, ModelError
from ferrule.from_torch import import_family
from ferrule.from_torch.dynamo_sizes import DynamoSizes, is_data
from ferrule.from_torch.program import decomposed, example_arguments, export
from ferrule.from_torch.updates import Effects
from ferrule.net.statement import Signature

_OPTIONS: dict[str, Any] = {"device": "auto", "precision": "auto", "tune": False, "target": None}
# A runner remembers which model serves this many sets of shapes, which the dynamic ones do not bound.
_MOST_SHAPES = 1 << 12


def _signature(argument: Any) -> Hashable:
    if not isinstance(argument, torch.Tensor):
        return repr(argument)
    if is_data(argument) or argument.numel() == 0:
        return argument.shape, argument.stride()
    return repr(argument.item())


def _is_on_numbers(graph: torch.fx.Graph) -> bool:
    """Whether every op gives a Python number, such as a size."""
    results = [node.meta.get("example_value") for node in graph.nodes if node.op.startswith("call_")]
    return all(
        isinstance(each, int | float | torch.SymInt | torch.SymFloat | torch.SymBool) for each in results
    )


class _OfTensors(torch.nn.Module):
    """A graph whose other arguments are fixed, or are read from the shapes of its tensors."""

    def __init__(
        self, results: Results, arguments: Sequence[Any], axes: Mapping[int, tuple[int, int]]
    ) -> None:
        """`axes` has, by the place of a size among the arguments, a tensor's number and its axis."""
        super().__init__()
        self.graph, self._computed, self._axes = results.graph, results.computed, axes
        self._fixed = {index: value for index, value in enumerate(arguments) if not is_data(value)}

    def forward(self, *tensors: torch.Tensor) -> Any:
        arguments: list[Any] = list(tensors)
        for index, value in self._fixed.items():
            number, axis = self._axes.get(index, (None, 0))
            arguments.insert(index, value if number is None else tensors[number].shape[axis])
        values = self.graph(*arguments)
        return tuple(values[index] for index in self._computed)


class _Runner:
    def __init__(self, graph: torch.fx.GraphModule, settings: Mapping[str, Any]) -> None:
        self._sizes, self._results, self._settings = DynamoSizes(graph.graph), Results(graph), settings
        # The dimensions that have not been found unable to vary.
        self._varying = set(self._sizes.names)
        self._dynamic: list[tuple[object, Sequence[Signature], CompiledModel]] = []
        self._only_views = False if self._results.computed else None
        self._static: dict[Hashable, CompiledModel] = {}
        self._by_shapes: dict[Hashable, tuple[CompiledModel | None, Mapping[int, Any]]] = {}

    def run(self, *arguments: Any) -> Any:
        key = tuple(map(_signature, arguments))
        if (found := self._by_shapes.get(key)) is None:
            if len(self._by_shapes) >= _MOST_SHAPES:
                self._by_shapes.clear()
            model = self._model_for(key, arguments) if self._has_work(arguments) else None
            found = self._by_shapes[key] = model, self._results.at(self._sizes.evaluator(arguments))
        model, known = found
        if model and GENERATOR in model._artifact.states:
            model.seed(draw_seed())  # So its numbers follow `torch.manual_seed`, as the model's own do.
        return self._results.join(model(*filter(is_data, arguments)) if model else (), arguments, known)

    def _has_work(self, arguments: Sequence[Any]) -> bool:
        """A graph that returns only views may still change its arguments."""
        if self._only_views is None:
            self._only_views = not Effects.of(decomposed(self._export(arguments))).inputs
        return not self._only_views

    def _export(self, arguments: Sequence[Any]) -> ExportedProgram:
        examples = example_arguments(tuple(filter(is_data, arguments)))
        return export(_OfTensors(self._results, arguments, {}), examples)

    def _model_for(self, key: Hashable, arguments: Sequence[Any]) -> CompiledModel:
        if key in self._static:
            return self._static[key]
        if self._varying:
            try:
                return self._dynamic_model(arguments)
            except CannotVaryError as error:
                self._varying -= self._varying.intersection(error.dimensions) or self._varying
            except (ModelError, CompileError):  # If the shapes are not to blame, it is raised again below.
                self._varying.clear()
            return self._model_for(key, arguments)
        tensors = tuple(filter(is_data, arguments))
        self._static[key] = api.compile(self._export(arguments), tensors, **self._settings)
        return self._static[key]

    def _dynamic_model(self, arguments: Sequence[Any]) -> CompiledModel:
        sizes = {name: size for name, size in self._sizes.of(arguments).items() if name in self._varying}
        axes = self._sizes.axes_of_numbers(arguments, sizes)
        numbers = [
            _signature(arguments[index]) for index in self._sizes.used_numbers(arguments) if index not in axes
        ]
        fixed = numbers, [size for name, size in self._sizes.of(arguments).items() if name not in sizes]
        for own, branches, model in self._dynamic:
            if own == fixed and any(branch.serves(sizes) for branch in branches):
                return model
        module, tensors = _OfTensors(self._results, arguments, axes), tuple(filter(is_data, arguments))
        family = import_family(module, tensors, (self._sizes.notation(arguments, sizes),))
        assert family is not None
        build, source = api._plan(module, tensors, **self._settings), family.translate({})
        model = build.model(CompiledModel, build.compile_imported(source, None, sizes), source)
        self._dynamic.insert(0, (fixed, [branch.signature for branch in source.network.branches], model))
        return model


def compile_graph(
    graph: torch.fx.GraphModule,
    _example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles at the first call that no model so far serves, where Dynamo cannot suppress an error."""
    settings = dict(options or {})
    if unknown := sorted(settings.keys() - _OPTIONS):
        raise InputError(f"the backend takes the options {tuple(_OPTIONS)}, got {unknown}")
    if mode is not None and mode.startswith("max-autotune"):
        settings.setdefault("tune", True)
    if _is_on_numbers(graph.graph):
        return graph.forward
    return _Runner(graph, _OPTIONS | settings).run
