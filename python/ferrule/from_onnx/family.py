"""An ONNX model whose symbolic dimensions are given ranges."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import onnx

from ferrule.dimensions import Axis, Dimension, Sizes
from ferrule.errors import InputError
from ferrule.from_onnx.files import read_model
from ferrule.from_onnx.model import (
    check_model,
    check_sizes,
    declared_shapes,
    given_initializers,
    translate_model,
)
from ferrule.from_onnx.states import State, split_off_states
from ferrule.net import Array
from ferrule.translation.family import Family
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights


@dataclass(frozen=True)
class _OnnxFamily(Family):
    model: onnx.ModelProto
    path: Path | None
    states: Mapping[str, State]
    # The initializers that take the place of the model's own.
    given: Mapping[str, Array]

    def translate(self, fixed: Sizes) -> Imported:
        varying = {name: each for name, each in self.dimensions.items() if name not in fixed}
        patterns = [
            tuple(fixed.get(axis.name, axis) if isinstance(axis, Axis) else axis for axis in pattern)
            for pattern in self.patterns
        ]
        return translate_model(self.model, self.path, patterns, self.states, self.given, varying)

    def snapshot(self) -> Family:
        return replace(self, model=copy.deepcopy(self.model), given=copy.deepcopy(self.given))


def import_family(
    source: str | os.PathLike[str] | onnx.ModelProto,
    dims: Sizes,
    ranges: Any,
    given: Weights | None = None,
    states: Mapping[str, str] | None = None,
) -> Family:
    """A dimension with a range has its largest size by default, unless `dims` gives another."""
    model, path = read_model(source)
    if not (isinstance(ranges, Mapping) and all(map(_is_range, ranges.values()))):
        raise InputError(
            "the dynamic shapes of an ONNX model map names to (least, most), with 0 <= least <= most "
            f"and 0 < most, got {ranges!r}"
        )
    check_model(model)
    declared = declared_shapes(model.graph)
    check_sizes(declared, dims, ranges)
    sizes = {name: most for name, (_, most) in ranges.items()} | dict(dims)
    check_sizes(declared, sizes, ranges)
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
    inputs, held = split_off_states(model.graph, patterns, states)
    return _OnnxFamily(dimensions, inputs, model, path, held, given_initializers(model.graph, given))


def _is_range(pair: Any) -> bool:
    is_pair = isinstance(pair, Sequence) and len(pair) == 2 and all(isinstance(n, Integral) for n in pair)
    return is_pair and bool(0 <= pair[0] <= pair[1] and pair[1] > 0)
