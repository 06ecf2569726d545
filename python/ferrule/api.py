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
from ferrule.building import Build
from ferrule.compiled import CompiledModel
from ferrule.cuda_executor import why_no_gpu
from ferrule.dimensions import dim_flags
from ferrule.dynamic.family import Family
from ferrule.errors import CompileError, DeviceError, InputError
from ferrule.imported import Imported
from ferrule.net import DType, Network
from ferrule.tensor_files import write_weights
from ferrule.tensors import Tensor, as_tensor, place_of, to_stored, type_name
from ferrule.training.step import TrainingStep

_DEVICES = ("auto", "cuda", "sim", "reference")
_PRECISIONS = ("tf32", "strict", "f16", "bf16")
_TARGETS = ("sm_90a", "sm_80")


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    device: str = "auto",
    precision: str = "tf32",
    tune: bool = False,
    target: str | None = None,
    weights: Mapping[str, Tensor] | str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    dynamic_shapes: Any = None,
) -> CompiledModel:
    """Compiles a model for inference.

    Args:
        model: An `nn.Module`, an `ExportedProgram`, an `onnx.ModelProto`, a `ferrule.net.Network`, or the
            path of a `.mlir`, `.onnx` or `.ferrule` file.
        example_inputs: The tuple of arguments that an `nn.Module` is traced with.
        device: "auto", "cuda", "sim" or "reference". Only "auto" falls back, with a warning.
        precision: "tf32" lets f32 contractions use TF32, and "strict" does not. "f16" and "bf16" store and
            multiply an f32 model in 16 bits, while its inputs, outputs and weights are still given in f32.
        tune: Whether to time schedules on the GPU.
        target: "sm_90a" or "sm_80". The default is that of the GPU, else the first.
        weights: Tensors by name, or a safetensors file, in place of the model's own.
        dims: The sizes of an ONNX or `.mlir` model's named dimensions. For dynamic ones, the defaults.
        dynamic_shapes: The axes that may differ from call to call: for an `nn.Module` as `torch.export`
            takes them, and for an ONNX model as `{name: (least, most)}`.
    """
    examples = (example_inputs,) if not isinstance(example_inputs, tuple | list) else tuple(example_inputs)
    build = Build(_flags(precision, tune, target), _choose_device(device), place_of(examples))
    source = _translate(model, None if example_inputs is None else examples, dims, dynamic_shapes)
    if isinstance(source, Path):
        return _compile_file(build, source, weights, dims or {})
    file = weights if isinstance(weights, str | os.PathLike) else None
    if isinstance(source, Family):
        compiled = build.model_of_family(source, file)
    else:
        compiled = build.model(CompiledModel, build.compile_imported(source, file), source)
    if weights is not None and not isinstance(weights, str | os.PathLike):
        compiled.set_weights(weights)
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
    target: str | None = None,
) -> TrainingStep:
    """Compiles the forward pass, the loss, the backward pass and the optimiser's update into one graph.

    The step trains its own copy of the parameters, and changes neither the model nor the optimiser.

    Args:
        model: An `nn.Module`. Each layer is traced in the mode that it is in.
        loss_fn: A module or a function that takes the model's result and the target, and returns one float.
        optimizer: A `torch.optim.SGD`, `Adam` or `AdamW`, whose state the step starts from.
        example_inputs: The model's arguments, and then the target.
        device: As for `compile`, and so are `precision`, `tune` and `target`.
    """
    flags, device = _flags(precision, tune, target), _choose_device(device)
    if "torch" not in sys.modules:
        raise InputError(f"the model must be an nn.Module, got {type(model).__name__}")
    from ferrule.training.importer import import_step

    source = import_step(model, loss_fn, optimizer, example_inputs)
    build = Build(flags, device, place_of(example_inputs))
    artifact = build.compile_imported(source.imported)
    return TrainingStep(artifact, device, build.executor(artifact), source)


def load(path: str | os.PathLike[str], device: str = "auto") -> CompiledModel:
    """Loads an artifact. It holds code, so trust it as you would a shared library."""
    if not _is_artifact(Path(path)):
        raise InputError(f"'{path}' is not an artifact; ferrule.compile() takes other models")
    return compile(path, device=device)


def import_onnx(model: Any, dims: Mapping[str, int] | None, ranges: Any = None) -> Imported | Family:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("reading ONNX needs the `onnx` package, which Ferrule's `onnx` extra installs")
    from ferrule.from_onnx import import_family, import_model

    return import_family(model, dims or {}, ranges) if ranges else import_model(model, dims)


def _flags(precision: str, tune: bool, target: str | None) -> list[object]:
    if precision not in _PRECISIONS:
        raise InputError(f"precision must be one of {_PRECISIONS}, got {precision!r}")
    if target is not None and target not in _TARGETS:
        raise InputError(f"target must be one of {_TARGETS}, got {target!r}")
    flags: list[object] = ["--tune"] if tune else []
    flags += ["--target", target] if target else []
    return flags if precision == "tf32" else [*flags, "--precision", precision]


def _compile_file(build: Build, path: Path, weights: Any, dims: Mapping[str, int]) -> CompiledModel:
    if not isinstance(dims, Mapping):
        raise InputError(f"dims must be a mapping from names to sizes, got {type(dims).__name__}")
    flags, is_artifact = [*build.flags, *dim_flags(dims)], _is_artifact(path)
    if isinstance(weights, str | os.PathLike):
        artifact, weights = Artifact(path, *flags, "--weights", weights), None
    elif is_artifact:
        artifact = Artifact(path, *flags)
    elif isinstance(weights, Mapping):
        with tempfile.TemporaryDirectory(prefix="ferrule-") as name:
            given = _write_mapping(weights, Path(name, "weights.safetensors"))
            artifact, weights = Artifact(path, *flags, "--weights", given), None
    else:
        artifact = _compile_without_weights(path, flags)
    compiled = build.model(CompiledModel, artifact) if is_artifact else build.model_of_text(artifact)
    if weights is not None:
        compiled.set_weights(weights)
    return compiled


def _compile_without_weights(path: Path, flags: list[object]) -> Artifact:
    """The compiler says whether the model needs any: it may have only states with first values."""
    try:
        return Artifact(path, *flags)
    except CompileError as error:
        if "--random-weights" not in str(error):
            raise
    warnings.warn(f"the weights of '{path}' are random; give weights= or call set_weights()", stacklevel=4)
    return Artifact(path, *flags, "--random-weights")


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
    model: Any, examples: tuple[Any, ...] | None, dims: Mapping[str, int] | None, dynamic_shapes: Any
) -> Imported | Family | Path:
    onnx, torch = sys.modules.get("onnx"), sys.modules.get("torch")
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if (path and path.suffix.lower() == ".onnx") or (onnx and isinstance(model, onnx.ModelProto)):
        return import_onnx(path or model, dims, dynamic_shapes)
    if dims and not path:
        raise InputError("dims= binds the dimensions of an ONNX model or a file, and this is neither")
    if dynamic_shapes is not None and (path or isinstance(model, Network | Imported)):
        raise InputError("dynamic_shapes= is for PyTorch and ONNX models; others name their own dimensions")
    if path:
        return path
    if isinstance(model, Network | Imported):
        return model if isinstance(model, Imported) else Imported(model)
    if torch and isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        if examples is None and isinstance(model, torch.nn.Module):
            raise InputError("compiling an nn.Module needs example_inputs")
        from ferrule.from_torch import import_family, import_module

        return import_family(model, examples, dynamic_shapes) or import_module(model, examples)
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
