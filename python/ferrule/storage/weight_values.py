"""Checks the values that are given for weights, and converts them to the weights' types."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array, DType, Port
from ferrule.storage.tensors import Tensor, as_tensor, float8_type, is_torch, to_stored

# NumPy computes with these types only in wider ones.
_HOLDERS = {"bfloat16": np.float32, "int4": np.int8, "uint4": np.uint8}


def check_overlaps(overlaps: Iterable[Sequence[str]], given: Collection[str]) -> None:
    for first, second in overlaps:
        if (first in given) != (second in given):
            raise InputError(f"'{first}' and '{second}' share memory in the model, so give both or neither")


def digest_of(name: str, value: Tensor, dtype: DType) -> str:
    """The type, and a hash of the bytes that a weight of that type would store."""
    values = values_of(f"weight '{name}'", value)
    stored = dtype.encode(fitted(Port(name, values.shape, dtype), values))
    return f"{dtype.value}:{hashlib.sha256(stored.reshape(-1).view(np.uint8).data).hexdigest()}"


def check_unchanged(name: str, digest: str, value: Tensor) -> None:
    if digest_of(name, value, DType(digest.partition(":")[0])) != digest:
        raise InputError(
            f"'{name}' was compiled in as a constant, so it cannot take other values; "
            "compile a model that holds them"
        )


def without_fixed(digests: Mapping[str, str], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Drops the tensors that were compiled in. They may only be given the values that they have."""
    for name in filter(digests.__contains__, given):
        check_unchanged(name, digests[name], given[name])
    return {name: value for name, value in given.items() if name not in digests}


def fitted(port: Port, value: Tensor) -> Array:
    """The values in the port's type, to which only floats are converted.

    Float8 values are not: they are codes, which mean something else without their scales.
    """
    values, dtype = values_of(f"weight '{port.name}'", value), port.dtype
    converts = (dtype.is_float or dtype.is_float8) and values.dtype.kind == "f" and not float8_type(values)
    if values.shape != port.shape or not (converts or values.dtype == dtype.numpy):
        raise InputError(
            f"weight '{port.name}' must be {dtype.long_name}{list(port.shape)}, "
            f"got {values.dtype}{list(values.shape)}"
        )
    result = dtype.convert(values)
    if result.itemsize < values.itemsize and (~np.isfinite(result) & np.isfinite(values)).any():
        raise InputError(f"weight '{port.name}' holds values beyond the range of {dtype.long_name}")
    return result


def check_range_of_f32(name: str, value: Tensor) -> None:
    """For a float64 weight that is held as f32. A product could bring back what the conversion loses."""
    if (values := values_of(f"weight '{name}'", value)).dtype != np.float64:
        return
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    is_beyond = np.isinf(narrow) | (np.abs(narrow) < np.finfo(np.float32).tiny)
    if (lost := values[is_beyond & (narrow != values)]).size:
        raise InputError(
            f"weight '{name}' holds {lost[0]:.3g}, which is beyond the range of float32; "
            "convert it with float() first, if it may be rounded"
        )


def ports_and_arrays(mapping: Mapping[str, Tensor]) -> list[tuple[Port, Array]]:
    """For a model whose own types only the compiler knows."""
    pairs = []
    for name, value in mapping.items():
        values = values_of(f"weight '{name}'", value)
        dtype = DType.f32 if values.dtype == np.float64 else DType.from_numpy(values.dtype)
        port = Port(name, values.shape, dtype)
        pairs.append((port, fitted(port, values)))
    return pairs


def values_of(what: str, value: object) -> Array:
    tensor = as_tensor(what, value)
    if not is_torch(tensor):
        return np.asarray(tensor, _HOLDERS.get(tensor.dtype.name))
    if dtype := float8_type(tensor):
        return to_stored(tensor, dtype)
    is_small_float = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray((tensor.float() if is_small_float else tensor).numpy(force=True))
