"""Imports a whole model: its opset, inputs, weights and outputs."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np
import onnx

from ferrule.composites.randomness import draw_seed
from ferrule.dimensions import Dimension, Pattern
from ferrule.errors import InputError, ModelError, UnsupportedError
from ferrule.from_onnx.dataflow import check_names, needed_nodes
from ferrule.from_onnx.files import read_model, read_tensor
from ferrule.from_onnx.literals import literals
from ferrule.from_onnx.regions import Region, translate_branches
from ferrule.from_onnx.schemas import standard_opset
from ferrule.from_onnx.states import State, fed_inputs, split_off_states
from ferrule.from_onnx.table import OLDEST_OPSET
from ferrule.from_onnx.tensors import DTYPES, FOUR_BITS, Bounded, as_value, code_of, holder_of, numpy_type
from ferrule.from_onnx.walk import Lost, Scope, Walk, WeightsDecideShapeError
from ferrule.net import Array, Network, Port, Value
from ferrule.net.deferred import Deferred
from ferrule.net.shapes import require
from ferrule.storage.weight_values import digest_of, fitted
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights

_LARGEST_SIZE = 2**63 - 1
# What exporters write for a dimension that has no name. Two of these need not be equal.
_NO_NAMES = ("", "?", "-1", "None")


def import_model(
    source: str | os.PathLike[str] | onnx.ModelProto,
    dims: Mapping[str, int] | None = None,
    given: Weights | None = None,
    states: Mapping[str, str] | None = None,
) -> Imported:
    """Translates a model. `dims` gives the size of each symbolic dimension of its inputs.

    A dimension with neither a size nor a name goes by `INPUT.AXIS`. Float initializers become weights of the
    same name, except those that decide a shape or are the numbers of a formula.
    """
    model, path = read_model(source)
    check_model(model)
    declared, sizes = declared_shapes(model.graph), dims or {}
    check_sizes(declared, sizes)
    shapes = [tuple(int(sizes[s]) if isinstance(s, str) else s for s in shape) for shape in declared]
    patterns, held = split_off_states(model.graph, shapes, states)
    return translate_model(model, path, patterns, held, given_initializers(model.graph, given))


def given_initializers(graph: onnx.GraphProto, given: Weights | None) -> dict[str, Array]:
    """They must be known at import, since any of them may become a constant."""
    arrays = {}
    for tensor in graph.initializer:
        if given and (values := given.find(tensor.name, {})) is not None:
            port = Port(tensor.name, tuple(tensor.dims), holder_of(tensor.data_type))
            arrays[tensor.name] = fitted(port, values).astype(numpy_type(tensor.data_type), copy=False)
            if tensor.data_type in FOUR_BITS and (arrays[tensor.name].astype(values.dtype) != values).any():
                raise InputError(f"weight '{tensor.name}' holds values that do not fit in 4 bits")
    return arrays


def translate_model(
    model: onnx.ModelProto,
    path: Path | None,
    patterns: Sequence[Pattern],
    states: Mapping[str, State],
    given: Mapping[str, Array],
    dimensions: Mapping[str, Dimension] | None = None,
) -> Imported:
    """It has a branch for each way in which the sizes lead through the graph."""
    graph = model.graph
    arrays = {t.name: given[t.name] if t.name in given else read_tensor(t, path) for t in graph.initializer}
    weights = {name for name, array in arrays.items() if _is_float(array)} - literals(graph, arrays)

    seed, counts = functools.cache(draw_seed), dict[str, Sequence[str]]()

    def translate(region: Region) -> Network:
        walk = Walk(model, path, region.builder(), seed)
        scope = Scope(dict(arrays), standard_opset(model.opset_import, OLDEST_OPSET))
        _declare_inputs(walk, scope, fed_inputs(graph), patterns, states)
        for name in filter(weights.__contains__, arrays):
            scope.tensors[name] = value = walk.builder.weight(name, _as_weight(name, arrays[name]))
            walk.weights[value] = name
        updated = {scope[name]: state.present for name, state in states.items()}
        walk.overruns.note_states(graph, updated.values())
        for node in needed_nodes(graph):
            walk.overruns.begin_node(node)
            walk.run([node], scope)
            walk.overruns.end_node(node)
        outputs = _outputs(walk, scope, graph, counts)
        updates = {x: outputs[present] for x, present in updated.items() if isinstance(x, Value)}
        results = {name: y for name, y in outputs.items() if name not in updated.values()}
        return walk.builder.finish(results, updates | walk.random.updates())

    while True:
        try:
            network = translate_branches(Region(dimensions or {}), translate)
        except WeightsDecideShapeError as error:  # noqa: PERF203
            weights -= error.names
        else:
            unused = frozenset(weights - set(network.weights))
            fixed = _digests({name: array for name, array in arrays.items() if name not in weights})
            return Imported(network, unused_weights=unused, counts=counts, fixed_weights=fixed)


def _digests(constants: Mapping[str, Array]) -> dict[str, str]:
    """Of those that have a type which a weight could have."""
    holders = DTYPES | FOUR_BITS
    return {
        name: digest_of(name, array, holders[code_of(array)])
        for name, array in constants.items()
        if code_of(array) in holders
    }


def _as_weight(name: str, array: Array) -> Deferred:
    dtype = DTYPES[code_of(array)]
    return Deferred(array.shape, dtype, name, lambda: np.asarray(array, order="C").view(dtype.storage))


def check_model(model: onnx.ModelProto) -> None:
    check_names(model.graph)
    opset, known = standard_opset(model.opset_import, OLDEST_OPSET), onnx.defs.onnx_opset_version()
    require(opset <= known, f"the model has opset {opset}, but the installed onnx package ends at {known}")
    require(not model.graph.sparse_initializer, "sparse initializers are not supported")


def _is_float(array: Array) -> bool:
    return array.size > 0 and code_of(array) in DTYPES and DTYPES[code_of(array)].is_float


def declared_shapes(graph: onnx.GraphProto) -> list[list[int | str]]:
    """The shape of each input, with names for its symbolic dimensions."""
    declared: list[list[int | str]] = []
    for port in fed_inputs(graph):
        kind = port.type.tensor_type
        require(kind.HasField("shape") or not kind.elem_type, f"the input '{port.name}' has no shape")
        declared.append(
            [
                size.dim_value
                if size.HasField("dim_value") and size.dim_value >= 0
                else f"{port.name}.{axis}"
                if size.dim_param in _NO_NAMES
                else size.dim_param
                for axis, size in enumerate(kind.shape.dim)
            ]
        )
    return declared


def check_sizes(
    declared: Sequence[Sequence[int | str]], dims: Mapping[str, int], dynamic: Collection[str] = ()
) -> None:
    """Each symbolic dimension needs a size, unless it is `dynamic`. Then it may also be 0."""
    if not isinstance(dims, Mapping):
        raise InputError(f"dims must be a mapping from names to sizes, got {type(dims).__name__}")
    symbols = list(dict.fromkeys(size for shape in declared for size in shape if isinstance(size, str)))
    if unknown := [name for name in (*dims, *dynamic) if name not in symbols]:
        listed = ", ".join(map(repr, symbols)) or "none"
        raise InputError(f"the inputs have no dimension {', '.join(map(repr, unknown))}; they have {listed}")
    if unbound := [name for name in symbols if name not in dims and name not in dynamic]:
        raise InputError(
            f"no size is given for the symbolic dimension {', '.join(map(repr, unbound))}: "
            f"pass --dim {unbound[0]}=SIZE, or dims={{{unbound[0]!r}: SIZE}}"
        )
    for name, size in dims.items():
        if not isinstance(size, Integral) or size < (name not in dynamic):
            raise InputError(f"the dimension '{name}' needs a positive whole size, got {size!r}")
        if int(size) > _LARGEST_SIZE:
            raise InputError(f"the dimension '{name}' can be at most {_LARGEST_SIZE}, got {size}")


def _declare_inputs(
    walk: Walk,
    scope: Scope,
    inputs: Sequence[onnx.ValueInfoProto],
    patterns: Sequence[Pattern],
    states: Mapping[str, State],
) -> None:
    shapes = iter(patterns)
    for port in inputs:
        scope.tensors[port.name], state = Lost(), states.get(port.name)
        shape = state.shape if state else next(shapes)
        try:
            require(port.type.HasField("tensor_type"), "only tensors are supported")
            require(0 not in shape, "empty tensors are not supported")
            dtype = holder_of(port.type.tensor_type.elem_type)
            if state:
                value = walk.builder.state(port.name, np.zeros(state.shape, dtype.numpy), dtype, starts=True)
            else:
                value = walk.builder.input(port.name, shape, dtype)
        except ModelError as error:
            walk.refused.append(("input", port.name, str(error)))
        else:
            scope.tensors[port.name] = value
            walk.inputs[value] = port.name
            walk.elements.note(value, port.type.tensor_type.elem_type)


def _outputs(
    walk: Walk, scope: Scope, graph: onnx.GraphProto, counts: dict[str, Sequence[str]]
) -> dict[str, Value]:
    """Raises for all that was refused. An output whose size depends on the data gets an entry in `counts`."""
    if walk.blame and not walk.refused:
        raise walk.blame
    outputs, counters = dict[str, Value](), dict[str, Value]()
    for port in graph.output:
        tensor = scope[port.name]
        if isinstance(tensor, Lost):
            continue
        try:
            if isinstance(tensor, tuple):
                raise ModelError("only tensors are supported")
            if isinstance(tensor, Bounded):
                counter = f"{port.name}.count"
                require(all(other.name != counter for other in graph.output), f"'{counter}' is taken")
                counters[counter] = tensor.count
                counts[port.name] = [counter * (axis == tensor.axis) for axis in range(tensor.value.rank)]
                tensor = walk.builder.select(tensor.is_filled(), tensor.value, 0)
            require(port.name not in outputs, "it is listed twice")
            require(tensor.size != 0, "empty tensors are not supported")
            declared = port.type.tensor_type.elem_type
            require(
                declared in (0, walk.elements.code_of(tensor)), "it does not have the declared element type"
            )
            outputs[port.name] = walk.overruns.output(port.name, as_value(walk.builder, tensor))
        except ModelError as error:
            walk.refused.append(("output", port.name, str(error)))
    if walk.refused:
        raise UnsupportedError(walk.refused)
    return outputs | counters | walk.overruns.failure(outputs)
