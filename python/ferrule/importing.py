"""Tells what kind of model it is given, and hands it to its importer."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ferrule.errors import InputError, UnsupportedError
from ferrule.net import Network
from ferrule.storage.files import ARCHIVE, ARTIFACT, kind_of
from ferrule.translation.family import Family
from ferrule.translation.imported import Imported
from ferrule.translation.weights import Weights

# The files that only Python can read, and the package that each needs.
PACKAGES = {".onnx": "onnx", ".pt2": "torch"}
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")
_NAMES_OWN_DIMENSIONS = "dynamic_shapes= is for PyTorch and ONNX models; others name their own dimensions"


def _suffix(model: Any) -> str | None:
    return Path(model).suffix.lower() if isinstance(model, str | os.PathLike) else None


def _kind(path: Path) -> str | None:
    try:
        return kind_of(path)
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None


def _require_package(suffix: str) -> None:
    if importlib.util.find_spec(package := PACKAGES[suffix]) is None:
        raise InputError(
            f"reading {suffix} needs the `{package}` package, which Ferrule's `{package}` extra installs"
        )


def is_artifact(path: Path) -> bool:
    return _kind(path) == ARTIFACT or path.suffix == ".ferrule"


def is_from_torch(model: Any) -> bool:
    if _suffix(model) == ".pt2":
        _require_package(".pt2")
        return True
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(model, torch.nn.Module | torch.export.ExportedProgram))


def is_from_onnx(model: Any) -> bool:
    onnx = sys.modules.get("onnx")
    return _suffix(model) == ".onnx" or bool(onnx and isinstance(model, onnx.ModelProto))


def native_path(model: Any, dynamic_shapes: Any) -> Path | None:
    """The model's path, if it is a file that the compiler reads itself."""
    if (suffix := _suffix(model)) is None or suffix in PACKAGES:
        return None
    path, kind = Path(model), _kind(Path(model))
    if kind == ARCHIVE or (suffix in _CHECKPOINT_SUFFIXES and kind != ARTIFACT):
        raise InputError(
            f"'{path}' looks like a PyTorch checkpoint, which is not a model that Ferrule can read; pass the "
            "nn.Module with its state loaded, or a .pt2 file from torch.export.save"
        )
    if dynamic_shapes is not None:
        raise InputError(_NAMES_OWN_DIMENSIONS)
    return path


@contextlib.contextmanager
def advising(model: Any) -> Iterator[None]:
    """Adds the ways out to the refusal of a model's ops."""
    try:
        yield
    except UnsupportedError as error:
        error.advice = "ferrule.register_kernel gives an op a kernel of your own"
        if is_from_torch(model):
            error.advice += (
                '\ntorch.compile(model, backend="ferrule") runs such ops in PyTorch, but saves no artifact'
            )
        raise


def translate(
    model: Any,
    examples: tuple[Any, ...] | None,
    dims: Mapping[str, int] | None,
    dynamic_shapes: Any,
    weights: Weights | None,
    keywords: Mapping[str, Any] | None = None,
    states: Mapping[str, str] | None = None,
) -> Imported | Family:
    """`weights` are read here only for what an importer turns into constants."""
    if is_from_onnx(model):
        _require_package(".onnx")
        from ferrule import from_onnx

        if dynamic_shapes:
            return from_onnx.import_family(model, dims or {}, dynamic_shapes, weights, states)
        return from_onnx.import_model(model, dims, weights, states)
    if dims:
        raise InputError("dims= binds the dimensions of an ONNX model or a .mlir file, and this is neither")
    if isinstance(model, Network | Imported):
        if dynamic_shapes is not None:
            raise InputError(_NAMES_OWN_DIMENSIONS)
        return model if isinstance(model, Imported) else Imported(model)
    if not is_from_torch(model):
        kinds = "an nn.Module, an ExportedProgram, an onnx.ModelProto or a path"
        raise InputError(f"expected {kinds}, got {type(model).__name__}")
    from ferrule import from_torch

    if _suffix(model):
        model = from_torch.load_program(Path(model))
    if examples is None and not keywords and isinstance(model, sys.modules["torch"].nn.Module):
        raise InputError("compiling an nn.Module needs example_inputs")
    family = from_torch.import_family(model, examples, dynamic_shapes, keywords)
    return family or from_torch.import_module(model, examples, keywords)
