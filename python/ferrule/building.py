"""Runs the compiler on a translation, a family of them or a file, and puts the result on a device."""

import os
import re
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ferrule.artifact import Artifact
from ferrule.compiled import CompiledModel
from ferrule.cuda_executor import CudaExecutor
from ferrule.dimensions import Dimension, Sizes, dim_flags
from ferrule.dynamic.family import Family
from ferrule.dynamic.generalizing import General, Generalizer
from ferrule.dynamic.variants import MOST_VARIANTS, Recipe, Variant, VariedModel
from ferrule.errors import CompileError
from ferrule.executor import Executor
from ferrule.host_executor import HostExecutor
from ferrule.imported import Imported
from ferrule.notes import annotated_text
from ferrule.tensor_files import write_weights, write_weights_of
from ferrule.tensors import Place

_Model = TypeVar("_Model", bound=CompiledModel)
_File = str | os.PathLike[str] | None
_CANNOT_VARY = re.compile(r"dimension '(.*?)' cannot vary[:,;]? *(.*)")


@dataclass(frozen=True)
class Build:
    flags: Sequence[object]
    device: str
    # Where the example inputs are.
    place: Place

    def compile_imported(
        self, source: Imported, weights: _File = None, sizes: Sizes | None = None
    ) -> Artifact:
        """A file of `weights` takes the place of the network's own."""
        with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
            path = Path(name, "model.mlir")
            path.write_text(annotated_text(source))
            weights = weights or write_weights_of(source.network, Path(name, "weights.safetensors"))
            return Artifact(path, *self.flags, *dim_flags(sizes or {}), "--weights", weights)

    def executor(self, artifact: Artifact) -> Executor:
        if self.device == "cuda":
            return CudaExecutor(artifact, self.place)
        return HostExecutor(artifact, self.device)

    def model(self, kind: type[_Model], artifact: Artifact, source: Imported | None = None) -> _Model:
        structure = (source.flatten, source.rebuild) if source else (None, None)
        return kind(artifact, self.device, self.executor(artifact), *structure)

    def model_of_text(self, artifact: Artifact) -> CompiledModel:
        """A model that takes every size in the ranges of an artifact that was just compiled."""
        if _takes_any_multiple(artifact):
            return self.model(CompiledModel, artifact)
        model = self.model(VariedModel, artifact)
        dimensions = {name: replace(each, multiple=1) for name, each in artifact.dimensions.items()}
        model.vary({}, Recipe(dimensions, list(model._patterns.values()), self._unaligned))
        return model

    def model_of_family(self, family: Family, weights: _File) -> CompiledModel:
        artifact, general = self._compile_general(family, family.sizes, weights)
        if general.specialised:
            reasons = "; ".join(f"'{name}': {reason}" for name, reason in general.specialised.items())
            message = (
                f"the model is compiled for each size of these dimensions, and keeps {MOST_VARIANTS} variants"
            )
            warnings.warn(f"{message}: {reasons}", stacklevel=3)
        spans_all = general.ranges == {name: (d.least, d.most) for name, d in family.dimensions.items()}
        if spans_all and _takes_any_multiple(artifact):
            return self.model(CompiledModel, artifact, general.imported)
        recipe = Recipe(family.dimensions, family.patterns, self._unaligned)
        if not spans_all:
            translate = family.snapshot()
            kept = replace(
                family, translate=translate, snapshot=lambda: translate, specialised=general.specialised
            )
            recipe = replace(recipe, specialise=lambda sizes: self._specialise(kept, sizes))
        model = self.model(VariedModel, artifact, general.imported)
        model.vary(_fixed(family.sizes, general), recipe)
        return model

    def _compile_general(
        self, family: Family, sizes: Sizes, weights: _File = None
    ) -> tuple[Artifact, General]:
        generalizer, refused = Generalizer(family, sizes), dict[str, str]()
        while True:
            general = generalizer.generalize(refused)
            varying = {name: sizes[name] for name in general.ranges}
            try:
                return self.compile_imported(general.imported, weights, varying), general
            except CompileError as error:
                found = {
                    name: why for name, why in _CANNOT_VARY.findall(str(error)) if name in general.ranges
                }
                if not found:
                    raise
                refused = {**general.specialised, **found}

    def _specialise(self, family: Family, sizes: Sizes) -> Variant:
        artifact, general = self._compile_general(family, sizes)
        return Variant(self.model(CompiledModel, artifact, general.imported), _fixed(sizes, general))

    def _unaligned(self, model: CompiledModel) -> CompiledModel:
        aligned = model._artifact
        sizes = {name: _unaligned_size(dimension) for name, dimension in aligned.dimensions.items()}
        stored = aligned.current_weights()
        with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
            path, weights = Path(name, "model.mlir"), Path(name, "weights.safetensors")
            path.write_text(aligned.source)
            write_weights(weights, ((key, port.dtype, stored[key]) for key, port in aligned.weights.items()))
            artifact = Artifact(path, *self.flags, *dim_flags(sizes), "--weights", weights)
        return CompiledModel(artifact, self.device, self.executor(artifact), model._flatten, model._rebuild)


def _takes_any_multiple(artifact: Artifact) -> bool:
    return all(dimension.multiple == 1 for dimension in artifact.dimensions.values())


def _unaligned_size(dimension: Dimension) -> int:
    """A size near the default for which the compiler assumes no multiple."""
    if dimension.multiple == 1:
        return dimension.size
    return next(filter(dimension.spans, (dimension.size - 1, dimension.size + 1)), dimension.size)


def _fixed(sizes: Sizes, general: General) -> Sizes:
    return {name: size for name, size in sizes.items() if name not in general.ranges}
