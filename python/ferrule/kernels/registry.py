"""The kernels that have been registered, by the names of their ops."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ferrule.errors import InputError
from ferrule.kernels.launch import Launch
from ferrule.net.custom import Source

_SUFFIXES = (".cu", ".ptx")
_PTX_VERSION = re.compile(r"^\s*\.version\s", re.MULTILINE)


@dataclass(frozen=True)
class Kernel:
    """`register_kernel` explains the fields."""

    source: Source
    entry: str
    launch: Callable[..., Launch]
    definition: Callable[..., Any] | Literal[False] | None = None
    results: Callable[..., Sequence[Any]] | None = None


KERNELS: dict[str, Kernel] = {}


def register_kernel(
    op: Any,
    source: str | os.PathLike[str],
    launch: Launch | Callable[..., Launch],
    *,
    entry: str | None = None,
    definition: Callable[..., Any] | Literal[False] | None = None,
    results: Callable[..., Sequence[Any]] | None = None,
) -> None:
    """Has models that are compiled from now on run `op` with this kernel. It replaces any earlier one.

    Args:
        op: A `torch.library` op, or a name: "library::op", or for ONNX "domain::OpType".
        source: CUDA C++ or PTX, as text or as the path of a `.cu` or `.ptx` file.
        launch: A `Launch`, or a function that returns one. That gets the op's arguments, with a `Buffer` for
            each tensor, and the result's buffer as `out`, which is a tuple if there are several.
        entry: The kernel's name in the source. By default it is the op's.
        definition: For a PyTorch op, a function of PyTorch ops that computes the same, for the simulator and
            the reference. By default it is the op's own implementation, and with False there is none.
        results: For an ONNX op whose results' types the model does not give, a function that gets the op's
            arguments and returns a (shape, dtype) for each.
    """
    name = _name_of(op)
    if not (isinstance(launch, Launch) or callable(launch)):
        raise InputError(f"launch must be a ferrule.Launch or a function, got {type(launch).__name__}")
    if not (definition in (None, False) or callable(definition)) or not (
        results is None or callable(results)
    ):
        raise InputError("definition and results must be functions")
    stem = name.partition("::")[2].partition(".")[0]
    choose = (lambda *_, **__: launch) if isinstance(launch, Launch) else launch
    KERNELS[name] = Kernel(_read(source, stem), entry or stem, choose, definition, results)


def _name_of(op: Any) -> str:
    """It takes a `custom_op`, and `torch.ops.library.op` with or without its overload."""
    spellings = (getattr(op, each, None) for each in ("_qualified_op_name", "_qualname", "_name"))
    name = op if isinstance(op, str) else next((each for each in spellings if isinstance(each, str)), "")
    library, _, own = name.partition("::")
    if not (library and own):
        raise InputError(f'the op must be one of torch.library, or a name such as "library::op", got {op!r}')
    if library in ("aten", "prims"):
        raise InputError(
            f"'{name}' is PyTorch's own; wrap it in a torch.library.custom_op to give it a kernel"
        )
    return name.removesuffix(".default")


def _read(source: str | os.PathLike[str], stem: str) -> Source:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the source must be text or a path, got {type(source).__name__}")
    if isinstance(source, str) and ("\n" in source or "(" in source) and not source.endswith(_SUFFIXES):
        return Source(stem + (".ptx" if _PTX_VERSION.search(source) else ".cu"), source)
    path = Path(source)
    if path.suffix not in _SUFFIXES:
        raise InputError(f"a kernel's file must end in .cu or .ptx, got '{path}'")
    try:
        return Source(str(path.absolute()), path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
