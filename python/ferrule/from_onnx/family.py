"""An ONNX model whose symbolic dimensions are given ranges."""

import copy
import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import onnx

from ferrule.dimensions import Axis, Dimension, Sizes
from ferrule.dynamic.family import Family, Survey
from ferrule.errors import InputError
from ferrule.from_onnx.files import read_model
from ferrule.from_onnx.model import check_sizes, declared_shapes, given_initializers, translate_model
from ferrule.from_onnx.size_uses import find_uneven_use
from ferrule.from_onnx.walk import Folded
from ferrule.imported import Imported
from ferrule.net import Array
from ferrule.net.function import Ranges
from ferrule.weights import Weights


@dataclass(frozen=True)
class _OnnxFamily(Family):
    model: onnx.ModelProto
    path: Path | None
    # The size of each symbolic dimension, and the initializers that take the place of the model's own.
    defaults: Sizes
    given: Mapping[str, Array]

    def translate(self, sizes: Sizes) -> Imported:
        return self._walk(sizes)[0]

    def survey(self, sizes: Sizes, ranges: Ranges) -> Survey:
        """Follows each dimension through its range, with the others at each corner of theirs."""

        @functools.cache
        def folded(*point: int) -> list[Folded]:
            return self._walk({**sizes, **dict(zip(ranges, point, strict=True))})[1]

        for corner in itertools.product(*ranges.values()):
            for index, (name, (least, most)) in enumerate(ranges.items()):
                if corner[index] == least < most:
                    walks = [
                        folded(*corner[:index], n, *corner[index + 1 :]) for n in (least, least + 1, most)
                    ]
                    if reason := find_uneven_use(walks, most - least):
                        return Survey(specialised={name: reason})
        return Survey()

    def snapshot(self) -> Family:
        return replace(self, model=copy.deepcopy(self.model), given=copy.deepcopy(self.given))

    def _walk(self, sizes: Sizes) -> tuple[Imported, list[Folded]]:
        return translate_model(self.model, self.path, {**self.defaults, **sizes}, self.given)


def import_family(
    source: str | os.PathLike[str] | onnx.ModelProto, dims: Sizes, ranges: Any, given: Weights | None = None
) -> Family:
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
    return _OnnxFamily(dimensions, patterns, model, path, sizes, given_initializers(model.graph, given))


def _is_range(pair: Any) -> bool:
    is_pair = isinstance(pair, Sequence) and len(pair) == 2 and all(isinstance(n, Integral) for n in pair)
    return is_pair and bool(1 <= pair[0] <= pair[1])
