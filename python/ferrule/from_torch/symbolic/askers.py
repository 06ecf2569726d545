"""Finds from the stack who asks a question about sizes, and so whether the answer can change a result."""

import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sympy  # type: ignore[import-untyped, unused-ignore]
import torch
from torch import fx
from torch._ops import OpOverload

_TORCH = f"{Path(torch.__file__).parent}/"
# These pass a question on.
_MESSENGERS = (
    *(f"{_TORCH}{name}" for name in ("__init__.py", "fx/experimental/sym", "fx/experimental/recording")),
    f"{Path(__file__).with_name('symbols.py')}",
    f"{Path(__file__).parents[1] / 'number_types.py'}",
)
# These only check an op or keep track of its memory.
_BOOKKEEPERS = tuple(
    f"{_TORCH}{name}"
    for name in (
        "_subclasses/",
        "_functorch/",
        "fx/passes/",
        "_export/utils",
        "export/",
        "_meta_reg",
        "_prims/",
    )
)
_ON_STRIDES = ("contiguous", "_stride", "non_overlapping", "memory_format", "channels_last", "physical_perm")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_ABOVE_1 = sympy.Dummy(integer=True, nonnegative=True) + 2
_CPP_ON_STRIDES = ("Contiguity.h", "MemoryFormat.h", "SymbolicShapeMeta", "TensorImpl", "TensorUtils.cpp")


@dataclass(frozen=True)
class Asker:
    file: str
    # None in C++.
    function: str | None

    @classmethod
    def present(cls) -> "Asker":
        frame, cpp_file = sys._getframe(1), ""
        while frame.f_back and frame.f_code.co_filename.startswith(_MESSENGERS):
            # C++ has no frames, so it passes its place along.
            if frame.f_code.co_varnames[1:3] == ("file", "line"):
                cpp_file = frame.f_locals["file"] or cpp_file
            frame = frame.f_back
        return cls(cpp_file, None) if cpp_file else cls(frame.f_code.co_filename, frame.f_code.co_name)

    @property
    def is_about_strides(self) -> bool:
        if self.function is None:
            return self.file.rpartition("/")[2].startswith(_CPP_ON_STRIDES)
        return self.file.startswith(_TORCH) and any(word in self.function for word in _ON_STRIDES)

    def relies_on(self, expression: Any, answer: Any) -> bool:
        """Whether the ops that it goes on to trace may be wrong where the answer is."""
        if self.function is None:
            return not (_is_general_case(expression, answer) or _keeps_op_whole())
        return not self.file.startswith(_BOOKKEEPERS)


def _is_general_case(expression: Any, answer: Any) -> bool:
    """Whether it only rules out an extent of 0 or 1, for which a composite op may have a short cut."""
    if not expression.is_Relational:
        return False
    limit, extent = sorted(expression.args, key=lambda side: not side.is_Integer)
    factor = extent.as_coeff_Mul()[0]
    return bool(
        limit.is_Integer
        and factor > 0
        and expression.xreplace({extent: factor * _ABOVE_1}) is sympy.sympify(answer)
    )


def _keeps_op_whole() -> bool:
    """Whether the op whose turn it is to be decomposed has no decomposition in C++."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code is fx.Interpreter.call_function.__code__:
            op = frame.f_locals["target"]
            return isinstance(op, OpOverload) and not op.has_kernel_for_dispatch_key(_COMPOSITE)
    return False
