"""Compiles the files that the compiler reads itself: a `.mlir` model, or an artifact."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ferrule import importing
from ferrule.compiler.artifact import Artifact
from ferrule.compiler.build import Build
from ferrule.compiler.driver import dim_flags, inspect, only_gpu
from ferrule.diagnostics import Code
from ferrule.errors import CompileError, InputError
from ferrule.progress import doing
from ferrule.quantization.inputs import Inputs
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_tensors
from ferrule.storage.weight_values import ports_and_arrays
from ferrule.translation.weights import paths_of


def compile_file(build: Build, path: Path, weights: Any, dims: Mapping[str, int]) -> Artifact:
    """An artifact is given only `weights` that are files. Tensors are for the loaded model to take."""
    if not isinstance(dims, Mapping):
        raise InputError(f"dims must be a mapping from names to sizes, got {type(dims).__name__}")
    flags: list[object] = [*dim_flags(dims), *(f"--weights={each}" for each in paths_of(weights))]
    if importing.is_artifact(path):
        return build.compile(path, *flags)
    flags += _calibration_flags(build, path, dims)
    if isinstance(weights, Mapping):
        return build.compile(path, *flags, "--weights", write_tensors(Scratch(), ports_and_arrays(weights)))
    return _compile_or_draw_weights(build, path, flags)


def _calibration_flags(build: Build, path: Path, dims: Mapping[str, int]) -> list[object]:
    """Only the compiler can read the inputs of a `.mlir` model."""
    if not build.quantization.batches:
        return []
    with doing("reading the model"):
        info = inspect(path.absolute(), *build.flags, *dim_flags(dims), variables=only_gpu(build.device.gpu))
    return build.quantization.calibration_flags(Inputs.of_info(info), build.device.kind)


def _compile_or_draw_weights(build: Build, path: Path, flags: Sequence[object]) -> Artifact:
    """The compiler says whether the model needs any: it may have only states with first values."""
    try:
        return build.compile(path, *flags)
    except CompileError as error:
        if not any(each.code == Code.WEIGHTS_MISSING for each in error.diagnostics):
            raise
    warnings.warn(f"the weights of '{path}' are random; give weights= or call set_weights()", stacklevel=4)
    return build.compile(path, *flags, "--random-weights")
