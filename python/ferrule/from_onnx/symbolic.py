"""Tensors that are known at import as expressions of the sizes, as the result of `Shape` is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ferrule.from_onnx.arithmetic import InexactError, Number, Ratio
from ferrule.net import Array, Shape, Size
from ferrule.net.extent import is_static


@dataclass(frozen=True)
class Symbolic:
    """Some element varies. Or else it has none at any size, and its shape varies."""

    elements: tuple[Number, ...]
    shape: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return len(self.elements)

    @property
    def sizes(self) -> list[Size]:
        """All that it is made of."""
        return [*self.shape, *(part for each in self.elements for part in _parts(each))]


# What is known at import.
Known: TypeAlias = Symbolic | Array


def _parts(number: Number) -> tuple[Size, ...]:
    return (number.numerator, number.denominator) if isinstance(number, Ratio) else (number,)


def known(elements: Iterable[Number], shape: Shape, dtype: Any = np.int64) -> Known:
    """An array, if nothing varies."""
    tensor = Symbolic(tuple(elements), shape, np.dtype(dtype))
    if not (is_static(shape) and is_static(tensor.sizes)):
        return tensor
    numbers = [x.numerator / x.denominator if isinstance(x, Ratio) else x for x in tensor.elements]
    return np.array(numbers, dtype).reshape(shape)


def elements_of(x: Known) -> Sequence[Number]:
    if isinstance(x, Symbolic):
        return x.elements
    if x.dtype.kind in "biu":
        return [int(each) for each in x.flat]
    if x.dtype.kind != "f" or not np.isfinite(x).all():
        raise InexactError
    return [Ratio(*float(each).as_integer_ratio()) for each in x.flat]
