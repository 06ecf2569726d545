"""Finds from the stack who asks a question about sizes, and so whether the answer can change a result."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

_TORCH = f"{Path(torch.__file__).parent}/"
# These pass a question on.
_MESSENGERS = (
    *(f"{_TORCH}{name}" for name in ("__init__.py", "fx/experimental/sym", "fx/experimental/recording")),
    f"{Path(__file__).with_name('symbols.py')}",
)
# These ask only how a tensor lies in memory.
_BOOKKEEPERS = tuple(
    f"{_TORCH}{name}" for name in ("_subclasses/", "_functorch/", "fx/passes/", "_export/utils", "export/")
)
_ON_STRIDES = ("contiguous", "_stride", "non_overlapping", "memory_format", "channels_last", "physical_perm")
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
            return not _is_general_case(expression, answer)
        return not self.file.startswith(_BOOKKEEPERS)


def _is_general_case(expression: Any, answer: Any) -> bool:
    """Whether it says that an extent is not 0 or not 1, for which a composite op may have a short cut."""
    if not expression.is_Relational:
        return False
    limit, extent = sorted(expression.args, key=lambda side: not side.is_Integer)
    return limit in (0, 1) and bool(expression.xreplace({extent: limit + 2})) == answer
