"""`quantize=`, `calibration=` and `keep_float=`, checked, and the compiler's flags for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.errors import InputError
from ferrule.quantization.batches import Batch, can_be_read, kept
from ferrule.quantization.inputs import Inputs

_SCHEMES = ("w8", "w4", "int8", "fp8")
# Those that quantise activations too, whose ranges only a run can tell.
_CALIBRATED = ("int8", "fp8")


@dataclass(frozen=True)
class Quantization:
    scheme: str | None = None
    keep_float: Sequence[str] = ()
    # They give the scales of activations, and under f16 the layers that need a wider type.
    batches: Sequence[Batch] = ()
    has_report: bool = False

    @classmethod
    def of(
        cls,
        scheme: str | None,
        keep_float: str | Iterable[str],
        precision: str,
        calibration: Iterable[Batch] | None,
        example: Batch | None = None,
    ) -> "Quantization":
        """Under f16, the `example` stands in for a calibration that is not given."""
        if scheme is not None and scheme not in _SCHEMES:
            raise InputError(f"quantize must be None or one of {_SCHEMES}, got {scheme!r}")
        patterns = _patterns(keep_float)
        if patterns and not scheme:
            raise InputError("keep_float= names the layers that quantize= leaves out, and that is not given")
        batches = kept(calibration) if calibration is not None and (scheme or precision == "f16") else []
        if scheme in _CALIBRATED and not batches:
            raise InputError(
                f"quantize='{scheme}' takes the scales of activations from calibration=, an iterable of "
                f"example inputs, which is {'not given' if calibration is None else 'empty'}"
            )
        if calibration is None and precision == "f16" and example and can_be_read(example):
            return cls(scheme, patterns, kept([example]))
        return cls(scheme, patterns, batches, has_report=bool(scheme and batches))

    @property
    def flags(self) -> list[object]:
        if not self.scheme:
            return []
        return [f"--quantize={self.scheme}", *(f"--keep-float={each}" for each in self.keep_float)]

    def calibration_flags(self, inputs: Inputs, device: str) -> list[object]:
        """The reference is too slow to calibrate on."""
        if not self.batches:
            return []
        files = [flag for batch in self.batches for flag in ("--calibration", inputs.file_of(batch))]
        return [*files, "--device", "cuda" if device == "cuda" else "sim"]


def _patterns(keep_float: Any) -> tuple[str, ...]:
    if keep_float is None:
        return ()
    is_one = isinstance(keep_float, str) or not isinstance(keep_float, Iterable)
    patterns = (keep_float,) if is_one else tuple(keep_float)
    for each in patterns:
        if not (isinstance(each, str) and each and "\0" not in each):
            got = repr(each) if isinstance(each, str) else type(each).__name__
            raise InputError(f"keep_float takes the names of layers, or patterns of them, got {got}")
    return patterns
