"""Element types, and how NumPy holds them."""

import enum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ferrule.errors import ModelError

Array = NDArray[Any]

LARGEST_I32 = (1 << 31) - 1


class DType(enum.Enum):
    """An element type of `net`. In NumPy, bf16 values are held as float32, and float8 by `ml_dtypes`."""

    f32 = "f32"
    f16 = "f16"
    bf16 = "bf16"
    i1 = "i1"
    i8 = "i8"
    ui8 = "ui8"
    i32 = "i32"
    i64 = "i64"
    f8e4m3 = "f8E4M3FN"
    f8e5m2 = "f8E5M2"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def from_numpy(cls, dtype: DTypeLike) -> "DType":
        name = np.dtype(dtype).name
        if name not in _BY_NUMPY_NAME:
            raise ModelError(f"the element type {name} is not one of {', '.join(_BY_NUMPY_NAME)}")
        return _BY_NUMPY_NAME[name]

    @property
    def is_float(self) -> bool:
        """Whether it is a float with arithmetic, which float8 is not."""
        return self in (DType.f32, DType.f16, DType.bf16)

    @property
    def is_float8(self) -> bool:
        return self in (DType.f8e4m3, DType.f8e5m2)

    @property
    def is_integer(self) -> bool:
        return self in (DType.i32, DType.i64) or self.is_byte

    @property
    def is_byte(self) -> bool:
        """Whether it is an integer of 8 bits."""
        return self in (DType.i8, DType.ui8)

    @property
    def limits(self) -> tuple[float, float]:
        """Its least and greatest finite numbers."""
        if self.is_integer:
            return np.iinfo(self.numpy).min, np.iinfo(self.numpy).max
        greatest = float(ml_dtypes.finfo(self.long_name).max)  # type: ignore[no-untyped-call, unused-ignore]
        return -greatest, greatest

    @property
    def long_name(self) -> str:
        """The name that NumPy and PyTorch use."""
        return next(name for name, dtype in _BY_NUMPY_NAME.items() if dtype is self)

    @property
    def numpy(self) -> np.dtype[Any]:
        """The type of an array of values."""
        return np.dtype("float32" if self is DType.bf16 else self.long_name)

    @property
    def storage(self) -> np.dtype[Any]:
        """The type of an array with the bytes that the device holds."""
        return np.dtype("uint16" if self is DType.bf16 else self.long_name)

    def convert(self, values: ArrayLike) -> Array:
        """Rounds values to this type."""
        return self.decode(self.encode(values))

    def encode(self, values: ArrayLike) -> Array:
        """Rounds values to this type, and lays them out as the device does."""
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(self.numpy, order="C", copy=False)
        if self is not DType.bf16:
            return array
        bits = array.reshape(-1).view(np.uint32)
        nearest_even = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
        rounded = np.where(np.isnan(array.reshape(-1)), bits >> 16 | 0x40, nearest_even)
        return rounded.astype(np.uint16).reshape(array.shape)

    def decode(self, stored: Array) -> Array:
        """The inverse of `encode`."""
        if self is not DType.bf16:
            return stored
        return (stored.reshape(-1).astype(np.uint32) << 16).view(np.float32).reshape(stored.shape)


_BY_NUMPY_NAME = {
    "float32": DType.f32,
    "float16": DType.f16,
    "bfloat16": DType.bf16,
    "bool": DType.i1,
    "int8": DType.i8,
    "uint8": DType.ui8,
    "int32": DType.i32,
    "int64": DType.i64,
    "float8_e4m3fn": DType.f8e4m3,
    "float8_e5m2": DType.f8e5m2,
}
