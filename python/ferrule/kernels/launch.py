"""What a user's launch function is given, and what it returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from ferrule.errors import InputError
from ferrule.net import DType

_C_TYPES = {
    DType.f32: "float",
    DType.f16: "__half",
    DType.bf16: "__nv_bfloat16",
    DType.i1: "bool",
    DType.i8: "signed char",
    DType.ui8: "unsigned char",
    DType.i32: "int",
    DType.i64: "long long",
    DType.f8e4m3: "__nv_fp8_e4m3",
    DType.f8e5m2: "__nv_fp8_e5m2",
}


@dataclass(frozen=True, eq=False)
class Buffer:
    """Stands for a tensor that a kernel can be given a pointer to. It is dense and row-major."""

    shape: tuple[int, ...]
    element: DType

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        """The name of its elements' type in NumPy and PyTorch, such as "float16"."""
        return self.element.long_name

    @property
    def c_type(self) -> str:
        """The name of that type in CUDA C++, such as "__half"."""
        return _C_TYPES[self.element]


@dataclass(frozen=True)
class Launch:
    """How a kernel runs for one use of its op.

    Attributes:
        grid: The number of blocks, or up to three numbers.
        block: The same for a block's threads.
        arguments: A buffer, a number or None for each parameter. A number gets its parameter's type, and
            None is a null pointer. By default they are the op's tensors, and then its results.
        shared_bytes: The dynamic shared memory of a block.
        entry: The kernel's name, in place of the registered one. It may have template arguments.
        zeroed: Whether the results start as zeros, so that the kernel may add to them or skip elements.
        waits: Whether each thread calls `cudaGridDependencySynchronize` before it touches a tensor. The
            kernel may then start before the one before it has ended.
    """

    grid: int | Sequence[int]
    block: int | Sequence[int]
    arguments: Sequence[Buffer | float | None] | None = None
    shared_bytes: int = 0
    entry: str | None = None
    zeroed: bool = False
    waits: bool = False

    def __post_init__(self) -> None:
        for name in "grid", "block":
            sizes = sizes_of(given := getattr(self, name))
            if not (1 <= len(sizes) <= 3 and all(_is_count(size, 1) for size in sizes)):
                raise InputError(f"a {name} is one to three positive whole numbers, got {given!r}")
        if not _is_count(self.shared_bytes, 0):
            raise InputError(f"shared_bytes must be a whole number of bytes, got {self.shared_bytes!r}")
        if not isinstance(self.arguments, list | tuple | None):
            raise InputError(f"a launch's arguments must be a list, got {type(self.arguments).__name__}")
        for place, argument in enumerate(self.arguments or ()):
            if not isinstance(argument, Buffer | Real | np.bool_ | None):
                kind = type(argument).__name__
                raise InputError(f"argument {place} must be a buffer, a number or None, got {kind}")


def sizes_of(given: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, Sequence) else (given,)


def _is_count(number: object, least: int) -> bool:
    return isinstance(number, Integral) and least <= int(number) < 1 << 31
