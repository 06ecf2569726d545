"""The table from ATen op to translator.

A translator takes a `Call`, then every argument of the op's schema in order, with values for tensors. It
raises `ModelError` for a variant that it does not implement. A number may follow from sizes that vary, and a
translator must then be right at all of them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import fx

from ferrule.composites.indexing import Index
from ferrule.from_torch.symbolic.expressions import Real
from ferrule.from_torch.tensors import saturates
from ferrule.net import Array, Builder, DType, Extent, Shape, Value

Number = float | Extent | Real
Operand = Value | Number
Translator = TypeVar("Translator", bound=Callable[..., Any])

TRANSLATORS: dict[str, Callable[..., Any]] = {}


def enter_into(table: dict[str, Callable[..., Any]], *names: str) -> Callable[[Translator], Translator]:
    """Each name is an op and its overload, which is `default` if left out. Outside ATen, it is `lib::op`."""

    def enter(translator: Translator) -> Translator:
        for name in names:
            library, _, op = name.rpartition("::")
            table[f"{library or 'aten'}.{op}" + ("" if "." in op else ".default")] = translator
        return translator

    return enter


def translates(*names: str) -> Callable[[Translator], Translator]:
    return enter_into(TRANSLATORS, *names)


@dataclass(frozen=True)
class Unavailable:
    """A result that is refused only if something uses it."""

    reason: str


UNUSED = Unavailable("this result of the op is not computed")


def promoted(net: Builder, operand: Operand, dtype: DType) -> Value:
    if isinstance(operand, Real):
        operand = operand.value(net)
    if isinstance(operand, Value):
        if dtype.is_float8 and operand.dtype is not dtype and saturates(dtype):
            return net.quantize(operand if operand.dtype.is_float else net.cast(operand, DType.f32), dtype)
        return net.cast(operand, dtype)
    return net.size(operand, dtype) if isinstance(operand, Extent) else net.constant(operand, dtype)


@dataclass(frozen=True)
class Call:
    """One use of an op. The shape and type are those that PyTorch gives its first result."""

    net: Builder
    node: fx.Node
    shape: Shape
    dtype: DType
    # The elements of those operands that depend on no input or weight.
    known: Mapping[Value, Array]

    @property
    def name(self) -> str:
        """The op's name, without namespace and overload."""
        return str(self.node.target).split(".")[1]

    def is_used(self, result: int) -> bool:
        """Of an op with several results, whether anything reads that one."""
        return any(user.args[1:] == (result,) and user.users for user in self.node.users)

    def positions(self, indices: Iterable[Index | None]) -> list[Index | None]:
        """The indices, as arrays where their elements are known."""
        return [self.known.get(index, index) if isinstance(index, Value) else index for index in indices]

    def promote(self, operand: Operand, dtype: DType | None = None) -> Value:
        """A tensor or a number in the given type, by default the result's."""
        return promoted(self.net, operand, dtype or self.dtype)

    def widen(self, operand: Operand) -> Value:
        """For a formula of several steps, whose constants and partial results need f32."""
        return self.promote(operand, DType.f32)
