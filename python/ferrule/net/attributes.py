"""The values that an op's attributes can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ferrule.net.dtype import Array, DType
from ferrule.net.extent import Extent


@dataclass(frozen=True)
class Keyword:
    """A case of an enumeration, such as the `sum` of a reduction."""

    word: str


@dataclass(frozen=True)
class IndexMap:
    """An affine map, as in `(i, t) -> (2 * i + t - 1)`."""

    formula: str


@dataclass(frozen=True)
class OperandAt:
    """Gives the operand with this index a role, such as the `scale` of a norm."""

    index: int


@dataclass(frozen=True)
class Listed:
    """A list whose entries may be names, whole numbers or floats."""

    entries: Sequence[str | float]


@dataclass(frozen=True, eq=False)
class Elements:
    """An encoded array. One with no dimensions stands for a splat of any shape."""

    stored: Array
    dtype: DType

    @classmethod
    def of(cls, stored: Array, dtype: DType) -> "Elements":
        """Takes a copy, since the caller's array may change before the text is printed."""
        return cls(np.array(stored.flat[0] if is_splat(stored) else stored), dtype)


# True is a flag that is set, and a `str` is a name. Only `net.size` has an extent.
Attribute: TypeAlias = (
    bool | int | float | str | tuple[int, ...] | Keyword | IndexMap | OperandAt | Listed | Elements | Extent
)
# What a builder may give for an attribute. None and False leave it out.
Setting: TypeAlias = Attribute | Sequence[int] | None


def to_attribute(setting: Attribute | Sequence[int]) -> Attribute:
    """Makes plain, immutable numbers of lists and of NumPy's."""
    if isinstance(setting, str | Keyword | IndexMap | OperandAt | Listed | Elements):
        return setting
    numbers = np.asarray(setting)
    return tuple(map(int, numbers)) if numbers.ndim else numbers.item()


def real(number: float | None) -> float | None:
    """For an attribute that is a float even if the caller gives a whole number."""
    return None if number is None else float(number)


def is_splat(stored: Array) -> bool:
    bits = stored.reshape(-1).view(f"u{stored.itemsize}")
    return bool((bits == bits[0]).all())
