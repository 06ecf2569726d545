"""The options of a compile, and the run of the compiler under them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.compiler.artifact import Artifact
from ferrule.compiler.devices import Device
from ferrule.compiler.driver import dim_flags, only_gpu, run_tool
from ferrule.dimensions import Sizes
from ferrule.kernels.target import targeting
from ferrule.ports.calling import Calling
from ferrule.progress import doing
from ferrule.quantization.inputs import Inputs
from ferrule.quantization.options import Quantization
from ferrule.quantization.report import QuantizationReport
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_weights_of
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights


@dataclass(frozen=True)
class Build:
    flags: Sequence[object]
    device: Device
    # The target, if the caller has named one.
    target: str | None = None
    quantization: Quantization = field(default_factory=Quantization)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """For the time that an importer runs."""
        with doing("reading the model"), targeting(self.target):
            yield

    def compile(self, model: Path | Scratch, *flags: object) -> Artifact:
        """The `flags` include those of the calibration, if there is one. An artifact is verified."""
        report_file = Scratch() if self.quantization.has_report else None
        flags += (*self.quantization.flags, *(["--quantization-report", report_file] if report_file else []))
        source = model.absolute() if isinstance(model, Path) else model
        file, variables = Scratch(), only_gpu(self.device.gpu)
        with doing(f"{'calibrating, and ' * bool(self.quantization.batches)}compiling the kernels"):
            run_tool("compile", source, *self.flags, *flags, "-o", file, variables=variables)
            report = Path(report_file).read_text("utf-8") if report_file else None
            return Artifact(file, variables, None if report is None else QuantizationReport.from_json(report))

    def compile_imported(
        self,
        source: Imported,
        weights: Weights | None = None,
        sizes: Sizes | None = None,
        inputs: Inputs | None = None,
    ) -> Artifact:
        """`sizes` become the defaults of the network's dimensions, and `inputs` take the calibration."""
        inputs = inputs or Inputs.of_imported(source)
        calibration = self.quantization.calibration_flags(inputs, self.device.kind)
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
