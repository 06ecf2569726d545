"""Compiles a model with dynamic dimensions, and fixes those that cannot vary."""

from collections.abc import Mapping

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.build import Build
from ferrule.diagnostics import Code
from ferrule.dimensions import Sizes
from ferrule.errors import CannotVaryError, CompileError, Error
from ferrule.quantization.inputs import Inputs
from ferrule.translation.family import Family
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights

# For each dimension that cannot vary, why not.
Reasons = Mapping[str, str]


def compile_family(
    build: Build, family: Family, refused: Reasons, sizes: Sizes | None = None, weights: Weights | None = None
) -> tuple[Artifact, Imported, Reasons]:
    """Fixes the dimensions that are `refused`, and any more that turn out not to vary."""
    try:
        fixed = {name: (sizes or family.sizes)[name] for name in refused}
        source = family.translate(fixed)
        inputs = Inputs.of_variant(source, family, fixed) if fixed else None
        return build.compile_imported(source, weights, sizes, inputs), source, refused
    except (CannotVaryError, CompileError) as error:
        varying = family.dimensions.keys() - refused.keys()
        found = {name: reason for name, reason in _cannot_vary(error).items() if name in varying}
        if not found:
            raise
    return compile_family(build, family, {**refused, **found}, sizes, weights)


def _cannot_vary(error: Error) -> Reasons:
    """What an importer or the compiler has to say."""
    if isinstance(error, CannotVaryError):
        return dict.fromkeys(error.dimensions, error.reason)
    causes = (each.arguments for each in error.diagnostics if each.code == Code.DIMENSION_CANNOT_VARY)
    return {cause["dimension"]: cause["reason"] for cause in causes}
