"""A tensor in a model under construction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from ferrule.net.dtype import DType
from ferrule.net.extent import Extent, Size, product

if TYPE_CHECKING:
    from ferrule.net.builder import Builder

Shape: TypeAlias = tuple[Size, ...]


@dataclass(frozen=True, eq=False)
class Value:
    """Operators build ops. A Python number or an extent beside a value takes its element type."""

    builder: Builder = field(repr=False)
    name: str
    shape: Shape
    dtype: DType

    __array_ufunc__ = None  # Makes a NumPy scalar on the left use the reflected operators.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.dtype)

    def __add__(self, other: Operand) -> Value:
        return self.builder.add(self, other)

    def __radd__(self, other: Operand) -> Value:
        return self.builder.add(other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.builder.sub(self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self.builder.sub(other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.builder.mul(self, other)

    def __rmul__(self, other: Operand) -> Value:
        return self.builder.mul(other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.builder.div(self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.builder.div(other, self)

    def __pow__(self, other: Operand) -> Value:
        return self.builder.pow(self, other)

    def __rpow__(self, other: Operand) -> Value:
        return self.builder.pow(other, self)

    def __and__(self, other: Operand) -> Value:
        return self.builder.and_(self, other)

    def __or__(self, other: Operand) -> Value:
        return self.builder.or_(self, other)

    def __xor__(self, other: Operand) -> Value:
        return self.builder.xor(self, other)

    def __matmul__(self, other: Value) -> Value:
        return self.builder.matmul(self, other)

    def __neg__(self) -> Value:
        return self.builder.neg(self)

    def __invert__(self) -> Value:
        return self.builder.xor(self, True if self.dtype is DType.i1 else -1)


Operand: TypeAlias = Value | Extent | float


def tensor_type(shape: Sequence[Size], dtype: DType) -> str:
    extents = (f"({size.text})x" if isinstance(size, Extent) else f"{size}x" for size in shape)
    return f"tensor<{''.join(extents)}{dtype}>"
