"""`ferrule.compile`, `ferrule.compile_training` and `ferrule.load`."""

import importlib.util
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferrule.artifact import Artifact
from ferrule.compiled import CompiledModel
from ferrule.cuda_executor import CudaExecutor, why_no_gpu
from ferrule.errors import DeviceError, InputError
from ferrule.executor import Executor
from ferrule.host_executor import HostExecutor
from ferrule.imported import Imported
from ferrule.net import DType, Network
from ferrule.notes import annotated_text
from ferrule.tensor_files import write_weights, write_weights_of
from ferrule.tensors import Tensor, as_tensor, place_of, to_stored, type_name
from ferrule.training.step import TrainingStep

_DEVICES = ("auto", "cuda", "sim", "reference")
_PRECISIONS = ("tf32", "strict", "f16", "bf16")


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    device: str = "auto",
    precision: str = "tf32",
    tune: bool = False,
    weights: Mapping[str, Tensor] | str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
) -> CompiledModel:
    """Compiles a model for inference, with static shapes.

    Args:
        model: An `nn.Module`, an `ExportedProgram`, an `onnx.ModelProto`, a `ferrule.net.Network`, or the
            path of a `.mlir`, `.onnx` or `.ferrule` file.
        example_inputs: The tuple of arguments that an `nn.Module` is traced with.
        device: "auto", "cuda", "sim" or "reference". Only "auto" falls back, with a warning.
        precision: "tf32" lets f32 contractions use TF32, and "strict" does not. "f16" and "bf16" store and
            multiply an f32 model in 16 bits, while its inputs, outputs and weights are still given in f32.
        tune: Whether to time schedules on the GPU.
        weights: Tensors by name, or a safetensors file, in place of the model's own.
        dims: The sizes of an ONNX model's symbolic dimensions.
    """
    flags, device = _flags(precision, tune), _choose_device(device)
    if isinstance(weights, str | os.PathLike):
        flags += ["--weights", weights]
    replacements = None if isinstance(weights, str | os.PathLike) else weights
    examples = (example_inputs,) if not isinstance(example_inputs, tuple | list) else tuple(example_inputs)
    source = _translate(model, None if example_inputs is None else examples, dims)

    if isinstance(source, Imported):
        artifact = _compile_imported(source, flags)
    elif _is_artifact(source) or "--weights" in flags:
        artifact = Artifact(source, *flags)
    elif isinstance(replacements, Mapping):
        with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
            given = _write_mapping(replacements, Path(name, "weights.safetensors"))
            artifact, replacements = Artifact(source, *flags, "--weights", given), None
    else:
        artifact = Artifact(source, *flags, "--random-weights")
        if artifact.weights:
            message = f"the weights of '{source}' are random; give weights= or call set_weights()"
            warnings.warn(message, stacklevel=2)

    executor = _executor(artifact, device, examples)
    structure = (source.flatten, source.rebuild) if isinstance(source, Imported) else (None, None)
    compiled = CompiledModel(artifact, device, executor, *structure)
    if replacements is not None:
        compiled.set_weights(replacements)
    return compiled


def compile_training(
    model: Any,
    loss_fn: Callable[..., Any],
    optimizer: Any,
    example_inputs: Sequence[Any],
    *,
    device: str = "auto",
    precision: str = "tf32",
    tune: bool = False,
) -> TrainingStep:
    """Compiles the forward pass, the loss, the backward pass and the optimiser's update into one graph.

    The step trains its own copy of the parameters, and changes neither the model nor the optimiser.

    Args:
        model: An `nn.Module`. Each layer is traced in the mode that it is in.
        loss_fn: A module or a function that takes the model's result and the target, and returns one float.
        optimizer: A `torch.optim.SGD`, `Adam` or `AdamW`, whose state the step starts from.
        example_inputs: The model's arguments, and then the target.
        device: As for `compile`, and so are `precision` and `tune`.
    """
    flags, device = _flags(precision, tune), _choose_device(device)
    if "torch" not in sys.modules:
        raise InputError(f"the model must be an nn.Module, got {type(model).__name__}")
    from ferrule.training.importer import import_step

    source = import_step(model, loss_fn, optimizer, example_inputs)
    artifact = _compile_imported(source.imported, flags)
    return TrainingStep(artifact, device, _executor(artifact, device, example_inputs), source)


def load(path: str | os.PathLike[str], device: str = "auto") -> CompiledModel:
    """Loads an artifact. It holds code, so trust it as you would a shared library."""
    if not _is_artifact(Path(path)):
        raise InputError(f"'{path}' is not an artifact; ferrule.compile() takes other models")
    return compile(path, device=device)


def import_onnx(model: Any, dims: Mapping[str, int] | None) -> Imported:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("reading ONNX needs the `onnx` package, which Ferrule's `onnx` extra installs")
    from ferrule.from_onnx import import_model

    return import_model(model, dims)


def _flags(precision: str, tune: bool) -> list[object]:
    if precision not in _PRECISIONS:
        raise InputError(f"precision must be one of {_PRECISIONS}, got {precision!r}")
    flags: list[object] = ["--tune"] if tune else []
    return flags if precision == "tf32" else [*flags, "--precision", precision]


def _compile_imported(source: Imported, flags: list[object]) -> Artifact:
    with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
        path = Path(name, "model.mlir")
        path.write_text(annotated_text(source))
        if "--weights" not in flags:
            flags = [*flags, "--weights", write_weights_of(source.network, Path(name, "weights.safetensors"))]
        return Artifact(path, *flags)


def _executor(artifact: Artifact, device: str, examples: Sequence[Any]) -> Executor:
    return CudaExecutor(artifact, place_of(examples)) if device == "cuda" else HostExecutor(artifact, device)


def _choose_device(device: str) -> str:
    device = str(device)  # It may be a torch.device.
    if device not in _DEVICES:
        raise InputError(f"device must be one of {_DEVICES}, got '{device}'")
    if device not in ("auto", "cuda"):
        return device
    if (reason := why_no_gpu()) is None:
        return "cuda"
    if device == "cuda":
        raise DeviceError(f"there is no GPU: {reason}")
    warnings.warn(f"running on the simulator; there is no GPU: {reason}", stacklevel=3)
    return "sim"


def _translate(
    model: Any, examples: tuple[Any, ...] | None, dims: Mapping[str, int] | None
) -> Imported | Path:
    onnx, torch = sys.modules.get("onnx"), sys.modules.get("torch")
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if (path and path.suffix.lower() == ".onnx") or (onnx and isinstance(model, onnx.ModelProto)):
        return import_onnx(path or model, dims)
    if dims:
        raise InputError("dims= binds the symbolic dimensions of an ONNX model, and this is not one")
    if path:
        return path
    if isinstance(model, Network | Imported):
        return model if isinstance(model, Imported) else Imported(model)
    if torch and isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        if examples is None and isinstance(model, torch.nn.Module):
            raise InputError("compiling an nn.Module needs example_inputs")
        from ferrule.from_torch import import_module

        return import_module(model, examples)
    raise InputError(
        f"expected an nn.Module, an ExportedProgram, an onnx.ModelProto or a path, got {type(model).__name__}"
    )


def _is_artifact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".ferrule" or file.read(8) == b"FERRULE\0"
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None


def _write_mapping(weights: Mapping[str, Tensor], path: Path) -> Path:
    dtypes, entries = {dtype.long_name: dtype for dtype in DType}, []
    for name, value in weights.items():
        tensor = as_tensor(f"weight '{name}'", value)
        if (dtype := dtypes.get(type_name(tensor))) is None:
            raise InputError(f"weight '{name}' is {type_name(tensor)}, which is not one of {list(dtypes)}")
        entries.append((name, dtype, to_stored(tensor, dtype)))
    return write_weights(path, entries)
