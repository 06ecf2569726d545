"""Runs the compiler on a translation, a family of them or a file, and puts the result on a device."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ferrule.artifact import Artifact
from ferrule.calling import Calling
from ferrule.compiled import CompiledModel
from ferrule.cuda_executor import CudaExecutor
from ferrule.diagnostics import Code
from ferrule.dimensions import Dimension, Sizes, dim_flags
from ferrule.dynamic.family import Family
from ferrule.dynamic.generalizing import General, Generalizer
from ferrule.dynamic.variants import MOST_VARIANTS, Recipe, Variant, VariedModel
from ferrule.errors import CompileError
from ferrule.executor import Executor
from ferrule.files import Scratch
from ferrule.host_executor import HostExecutor
from ferrule.imported import Imported
from ferrule.installation import only_gpu
from ferrule.tensor_files import write_weights_of
from ferrule.weights import Weights

_Model = TypeVar("_Model", bound=CompiledModel)


@dataclass(frozen=True)
class Build:
    flags: Sequence[object]
    device: str
    # The index of the GPU that the model is for. It decides the target, and is where tuning runs.
    gpu: int

    def compile(self, model: Path | Scratch, *flags: object) -> Artifact:
        return Artifact(model, *self.flags, *flags, variables=only_gpu(self.gpu))

    def compile_imported(
        self, source: Imported, weights: Weights | None = None, sizes: Sizes | None = None
    ) -> Artifact:
        network = (weights.put_into(source) if weights else source).network
        file = write_weights_of(network, Scratch())
        return self._compile_text(network.text, Calling.of(source), file, sizes or {})

    def _compile_text(self, text: str, calling: Calling, weights: Scratch, sizes: Sizes) -> Artifact:
        flags = [
            "--model-name=model.mlir",
            *dim_flags(sizes),
            "--calling",
            calling.file(),
            "--weights",
            weights,
        ]
        return self.compile(Scratch(text.encode()), *flags)

    def executor(self, artifact: Artifact) -> Executor:
        if self.device == "cuda":
            return CudaExecutor(artifact, self.gpu)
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

    def model_of_family(self, family: Family, weights: Weights | None) -> CompiledModel:
        artifact, general = self._compile_general(family, {}, family.sizes, weights)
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
            specialise = functools.partial(self._specialise, family.snapshot(), general.specialised)
            recipe = replace(recipe, specialise=specialise)
        model = self.model(VariedModel, artifact, general.imported)
        model.vary(_fixed(family.sizes, general), recipe, weights)
        return model

    def _compile_general(
        self, family: Family, refused: Mapping[str, str], sizes: Sizes, weights: Weights | None = None
    ) -> tuple[Artifact, General]:
        """`refused` has the dimensions that are known not to vary, and why."""
        generalizer = Generalizer(family, sizes)
        while True:
            general = generalizer.generalize(refused)
            varying = {name: sizes[name] for name in general.ranges}
            try:
                return self.compile_imported(general.imported, weights, varying), general
            except CompileError as error:
                causes = [
                    each.arguments for each in error.diagnostics if each.code == Code.DIMENSION_CANNOT_VARY
                ]
                found = {c["dimension"]: c["reason"] for c in causes if c["dimension"] in general.ranges}
                if not found:
                    raise
                refused = {**general.specialised, **found}

    def _specialise(self, family: Family, refused: Mapping[str, str], sizes: Sizes) -> Variant:
        artifact, general = self._compile_general(family, refused, sizes)
        return Variant(self.model(CompiledModel, artifact, general.imported), _fixed(sizes, general))

    def _unaligned(self, model: CompiledModel) -> CompiledModel:
        aligned = model._artifact
        sizes = {name: _unaligned_size(dimension) for name, dimension in aligned.dimensions.items()}
        artifact = self._compile_text(aligned.source(), aligned.calling, aligned.weights_file(), sizes)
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
