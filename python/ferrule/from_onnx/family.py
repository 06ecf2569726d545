"""An ONNX model whose symbolic dimensions are given ranges."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ferrule.dimensions import Axis, Dimension, Sizes
from ferrule.dynamic.family import Family
from ferrule.errors import InputError
from ferrule.from_onnx.files import read_model, read_tensor
from ferrule.from_onnx.model import check_sizes, declared_shapes, translate_model
from ferrule.imported import Imported

_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_LONGEST_SHAPE = 16


def import_family(source: str | os.PathLike[str] | onnx.ModelProto, dims: Sizes, ranges: Any) -> Family:
    """A dimension with a range has its largest size by default, unless `dims` gives another."""
    model, path = read_model(source)
    if not (isinstance(ranges, Mapping) and all(map(_is_range, ranges.values()))):
        raise InputError(
            "the dynamic shapes of an ONNX model map names to (least, most), with 1 <= least <= most, "
            f"got {ranges!r}"
        )
    declared = declared_shapes(model.graph)
    check_sizes(declared, dims, optional=ranges)
    sizes = {name: most for name, (_, most) in ranges.items()} | dict(dims)
    check_sizes(declared, sizes)
    dimensions = {
        name: Dimension(name, int(least), int(most), int(sizes[name]))
        for name, (least, most) in ranges.items()
    }
    for dimension in dimensions.values():
        dimension.check(dimension.size)
    patterns = [
        tuple(s if isinstance(s, int) else Axis(s) if s in ranges else int(sizes[s]) for s in shape)
        for shape in declared
    ]

    def translator(proto: onnx.ModelProto) -> Callable[[Sizes], Imported]:
        return lambda varying: translate_model(proto, path, {**sizes, **varying})

    landmarks = dict.fromkeys(ranges, _compared_numbers(model, path))
    return Family(
        dimensions, patterns, translator(model), lambda: translator(copy.deepcopy(model)), landmarks
    )


def _is_range(pair: Any) -> bool:
    is_pair = isinstance(pair, Sequence) and len(pair) == 2 and all(isinstance(n, Integral) for n in pair)
    return is_pair and bool(1 <= pair[0] <= pair[1])


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _nested(attribute.g.node)


def _compared_numbers(model: onnx.ModelProto, path: Path | None) -> set[int]:
    """The integer constants that the model compares something with, and their neighbours."""
    nodes = [node for owner in (model.graph, *model.functions) for node in _nested(owner.node)]
    compared = {name for node in nodes if node.op_type in _COMPARISONS for name in node.input}
    attributes = [a for n in nodes if n.op_type == "Constant" and compared & {*n.output} for a in n.attribute]
    graphs = [model.graph, *(attribute.g for node in nodes for attribute in node.attribute)]
    tensors = [tensor for graph in graphs for tensor in graph.initializer if tensor.name in compared]
    tensors += [attribute.t for attribute in attributes if attribute.HasField("t")]
    numbers = {number for attribute in attributes for number in (attribute.i, *attribute.ints)}
    for array in (read_tensor(tensor, path) for tensor in tensors):
        if np.issubdtype(array.dtype, np.integer) and array.size <= _LONGEST_SHAPE:
            numbers.update(array.reshape(-1).tolist())
    return {number + step for number in numbers if number > 0 for step in (-1, 0, 1)}
