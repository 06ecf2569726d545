"""Reads a model and its tensors, which may lie in other files of its folder."""

import os
import weakref
from collections.abc import MutableSequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from ferrule.errors import ModelError
from ferrule.from_onnx.tensors import DTYPES, numpy_type
from ferrule.storage.files import mapped

# Each mapping holds a file descriptor, so the tensors of a file share one.
_mappings = weakref.WeakValueDictionary[tuple[int, ...], Any]()


def read_model(source: str | os.PathLike[str] | onnx.ModelProto) -> tuple[onnx.ModelProto, Path | None]:
    """The model, without its external data, and the path beside which that data lies."""
    if isinstance(source, onnx.ModelProto):
        model, path, name = source, None, "the model"
    else:
        path, name = Path(source).absolute(), os.fspath(source)
        try:
            model = onnx.ModelProto.FromString(path.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot read {name}: {error.strerror}") from error
        except DecodeError as error:
            raise ModelError(f"{name} is not an ONNX model, or is damaged or truncated") from error
    for part, found in (("outputs", model.graph.output), ("opset", model.opset_import)):
        if not found:
            raise ModelError(f"{name} is not an ONNX model, or is damaged or truncated: it has no {part}")
    if not _has_valid_text(model):
        raise ModelError(f"{name} is damaged: a name is not valid UTF-8")
    return model, path


def _has_valid_text(message: Any) -> bool:
    """Protobuf gives bytes for a string that it cannot decode."""
    if isinstance(message, onnx.TensorProto):  # Listing its fields would copy its data.
        return isinstance(message.name, str)
    for field, value in message.ListFields():
        entries = value if isinstance(value, MutableSequence) else [value]
        if field.type == field.TYPE_STRING and not all(isinstance(entry, str) for entry in entries):
            return False
        if field.type == field.TYPE_MESSAGE and not all(map(_has_valid_text, entries)):
            return False
    return True


def read_tensor(tensor: onnx.TensorProto, model: Path | None) -> NDArray[Any]:
    """External data is a view of its file, and so takes no memory of its own."""
    data = _external(tensor, model) if tensor.data_location == onnx.TensorProto.EXTERNAL else None
    try:
        if any(size < 0 for size in tensor.dims):
            raise ValueError("a dimension is negative")
        if data is None:
            return onnx.numpy_helper.to_array(tensor)
        if tensor.data_type in DTYPES:
            return np.frombuffer(data, numpy_type(tensor.data_type)).reshape(tensor.dims)
        inline = onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(data))
        return onnx.numpy_helper.to_array(inline)
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"the tensor '{tensor.name}' is damaged: {error}") from error


def _external(tensor: onnx.TensorProto, model: Path | None) -> memoryview:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"the external data of '{tensor.name}', '{location}',"
    if model is None:
        raise ModelError(f"{subject} is not loaded: pass the model's path, or load it with its data")
    try:
        folder = model.parent.resolve()
        path = (folder / location).resolve()
        # A download cache makes the model and its data links into one other folder.
        if not path.is_relative_to(folder) and path.parent != model.resolve().parent:
            raise ModelError(f"{subject} is outside the model's folder")
        if not path.is_file():
            raise ModelError(f"{subject} is not a file in {folder}")
        size = path.stat().st_size
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
        if offset < 0 or length < 0 or offset + length > size:
            raise ModelError(f"{subject} is truncated: {length} bytes at {offset} do not fit in {size}")
        return _shared_mapping(path)[offset : offset + length] if length else memoryview(b"")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"{subject} cannot be read: {error}") from error


def _shared_mapping(path: Path) -> memoryview:
    status = path.stat()
    return memoryview(_mappings.setdefault((status.st_dev, status.st_ino, status.st_size), mapped(path).obj))
