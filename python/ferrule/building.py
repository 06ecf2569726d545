"""Runs the compiler on a translation, a family of them or a file, and puts the result on a device."""

import contextlib
import functools
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.driver import dim_flags, only_gpu, run_tool
from ferrule.diagnostics import Code
from ferrule.dimensions import Sizes
from ferrule.errors import CannotVaryError, CompileError, Error
from ferrule.execution.compiled import CompiledModel
from ferrule.execution.cuda_executor import CudaExecutor
from ferrule.execution.executor import Executor
from ferrule.execution.host_executor import HostExecutor
from ferrule.execution.variants import MOST_VARIANTS, Recipe, Variant, VariedModel
from ferrule.kernels.target import targeting
from ferrule.ports.calling import Calling
from ferrule.progress import doing
from ferrule.quantization.inputs import Inputs
from ferrule.quantization.options import Quantization
from ferrule.quantization.report import QuantizationReport
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_weights_of
from ferrule.storage.tensors import Tensor
from ferrule.translation.family import Family
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights

_Model = TypeVar("_Model", bound=CompiledModel)
# For each dimension that cannot vary, why not.
_Reasons = Mapping[str, str]


@dataclass(frozen=True)
class Build:
    flags: Sequence[object]
    device: str
    # The index of the GPU that the model is for. It decides the target, and is where tuning runs.
    gpu: int
    # The target, if the caller has named one.
    target: str | None = None
    quantization: Quantization = field(default_factory=Quantization)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """For the time that an importer runs."""
        with doing("reading the model"), targeting(self.target):
            yield

    def compile(self, model: Path | Scratch, *flags: object) -> Artifact:
        """The `flags` include those of the calibration, if there is one."""
        report = Scratch() if self.quantization.has_report else None
        flags += (*self.quantization.flags, *(["--quantization-report", report] if report else []))
        with doing(f"{'calibrating, and ' * bool(self.quantization.batches)}compiling the kernels"):
            artifact = Artifact(model, *self.flags, *flags, variables=only_gpu(self.gpu))
        if report:
            artifact.report = QuantizationReport.from_json(Path(report).read_text("utf-8"))
        return artifact

    def calibration_of_file(self, model: Path, *flags: object) -> list[object]:
        """The flags that calibrate a `.mlir` model, whose inputs only the compiler can read."""
        if not self.quantization.batches:
            return []
        with doing("reading the model"):
            info = run_tool(
                "inspect", model.absolute(), *self.flags, *flags, "--json", variables=only_gpu(self.gpu)
            )
        return self.quantization.calibration_flags(Inputs.of_info(json.loads(info)), self.device)

    def compile_imported(
        self,
        source: Imported,
        weights: Weights | None = None,
        sizes: Sizes | None = None,
        inputs: Inputs | None = None,
    ) -> Artifact:
        """`sizes` become the defaults of the network's dimensions, and `inputs` take the calibration."""
        calibration = self.quantization.calibration_flags(inputs or Inputs.of_imported(source), self.device)
        network = (weights.put_into(source) if weights else source).network
        defaults = {name: sizes[name] for name in network.dimensions} if sizes else network.default_sizes
        with doing("writing the weights"):
            files = [
                "--calling",
                Calling.of(source).file(),
                "--weights",
                write_weights_of(network, Scratch()),
            ]
        return self.compile(
            Scratch(network.text.encode()),
            "--model-name=model.mlir",
            *dim_flags(defaults),
            *files,
            *calibration,
        )

    def executor(self, artifact: Artifact) -> Executor:
        if self.device == "cuda":
            with doing("loading the weights"):
                return CudaExecutor(artifact, self.gpu)
        return HostExecutor(artifact, self.device)

    def model(self, kind: type[_Model], artifact: Artifact, source: Imported | None = None) -> _Model:
        structure = (source.flatten, source.rebuild) if source else (None, None)
        return kind(artifact, self.device, self.executor(artifact), *structure)

    def model_of_family(self, family: Family, weights: Weights | None) -> CompiledModel:
        artifact, source, refused = self._compile_family(family, {}, weights=weights)
        if not refused:
            return self.model(CompiledModel, artifact, source)
        reasons = "; ".join(f"'{name}': {reason}" for name, reason in refused.items())
        message = (
            f"the model is compiled for each size of these dimensions, and keeps {MOST_VARIANTS} variants"
        )
        warnings.warn(f"{message}: {reasons}", stacklevel=3)
        specialise = functools.partial(self._specialise, family.snapshot(), refused)
        model = self.model(VariedModel, artifact, source)
        fixed = {name: family.sizes[name] for name in refused}
        model.vary(fixed, Recipe(family.dimensions, family.patterns, specialise), weights)
        return model

    def _specialise(
        self, family: Family, refused: _Reasons, sizes: Sizes, weights: Mapping[str, Tensor]
    ) -> Variant:
        given = Weights(weights) if self.quantization.batches else None
        with self.reading():
            artifact, source, refused = self._compile_family(family, refused, sizes, given)
        return Variant(self.model(CompiledModel, artifact, source), {name: sizes[name] for name in refused})

    def _compile_family(
        self, family: Family, refused: _Reasons, sizes: Sizes | None = None, weights: Weights | None = None
    ) -> tuple[Artifact, Imported, _Reasons]:
        """Fixes the dimensions that are `refused`, and any more that turn out not to vary."""
        try:
            fixed = {name: (sizes or family.sizes)[name] for name in refused}
            source = family.translate(fixed)
            inputs = Inputs.of_variant(source, family, fixed) if fixed else None
            return self.compile_imported(source, weights, sizes, inputs), source, refused
        except (CannotVaryError, CompileError) as error:
            varying = family.dimensions.keys() - refused.keys()
            found = {name: reason for name, reason in _cannot_vary(error).items() if name in varying}
            if not found:
                raise
        return self._compile_family(family, {**refused, **found}, sizes, weights)


def _cannot_vary(error: Error) -> _Reasons:
    """What an importer or the compiler has to say."""
    if isinstance(error, CannotVaryError):
        return dict.fromkeys(error.dimensions, error.reason)
    causes = (each.arguments for each in error.diagnostics if each.code == Code.DIMENSION_CANNOT_VARY)
    return {cause["dimension"]: cause["reason"] for cause in causes}
