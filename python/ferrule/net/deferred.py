"""A weight's values, read only when they are needed, so that the host never holds all of a large model."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ferrule.net.dtype import Array, DType


@dataclass(frozen=True)
class Deferred:
    """Two that are equal have the same values. NumPy takes it for an array of those."""

    shape: tuple[int, ...]
    dtype: DType
    source: Hashable
    # Gives the bytes that the device holds.
    read: Callable[[], Array] = field(compare=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.dtype.decode(self.read()), dtype, copy=copy or None)


def encoded(values: ArrayLike, dtype: DType) -> Array:
    return values.read() if isinstance(values, Deferred) and values.dtype is dtype else dtype.encode(values)


def are_equal(a: Array | Deferred, b: Array | Deferred) -> bool:
    if isinstance(a, Deferred) and isinstance(b, Deferred) and a == b:
        return True
    return bool(np.array_equal(a, b, equal_nan=True))
