"""Checks the options of a compile, and makes a `Build` of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ferrule import importing
from ferrule.compiler.build import Build
from ferrule.compiler.devices import choose_device
from ferrule.compiler.driver import list_targets
from ferrule.errors import InputError
from ferrule.quantization.batches import Batch, batches_of
from ferrule.quantization.options import Quantization
from ferrule.storage.tensors import place_of

_PRECISIONS = ("auto", "tf32", "strict", "f16", "bf16")


def plan_build(
    model: Any, examples: Sequence[Any], device: str, precision: str, tune: bool, target: str | None
) -> Build:
    if precision not in _PRECISIONS:
        raise InputError(f"precision must be one of {_PRECISIONS}, got {precision!r}")
    if target is not None and target not in list_targets():
        raise InputError(f"target must be one of {list_targets()}, got {target!r}")
    flags: list[object] = ["--tune"] if tune else []
    flags += ["--target", target] if target else []
    flags += [] if precision == "auto" else ["--precision", precision]
    tensors = examples
    if importing.is_from_torch(model):
        from ferrule.from_torch.settings import tensors_with, tf32_use

        flags += ["--tf32", tf32_use()] if precision == "auto" else []
        tensors = tensors_with(model, examples)
    return Build(flags, choose_device(device, place_of(tensors)), target)


def example_batch(model: Any, inputs: Any, kwargs: Mapping[str, Any] | None = None) -> Batch | None:
    """Only a PyTorch model can take a mapping as one argument."""
    if isinstance(inputs, Mapping) and not importing.is_from_torch(model):
        inputs, kwargs = None, {**inputs, **(kwargs or {})}
    args = () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    return Batch("the example inputs", args, dict(kwargs or {})) if args or kwargs else None


def with_quantization(
    build: Build,
    precision: str,
    example: Batch | None,
    quantize: str | None = None,
    calibration: Iterable[Any] | None = None,
    keep_float: str | Iterable[str] = (),
) -> Build:
    """The reference computes in float64, so the example cannot overflow there."""
    batches = None if calibration is None else batches_of(calibration)
    stand_in = None if build.device.kind == "reference" else example
    return replace(build, quantization=Quantization.of(quantize, keep_float, precision, batches, stand_in))
