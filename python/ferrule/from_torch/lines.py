"""Finds the line of the user's model that an op or an error comes from."""

import linecache
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import fx
from torch.overrides import TorchFunctionMode

_KEY = "ferrule.line"
_FRAMEWORK = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<eval_with_key")
_TRACERS = (torch.export.__file__, torch.export.exported_program.__file__)
_STANDARD, _INSTALLED = (f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib"))


def is_library(file: str) -> bool:
    """Whether the code is Python's, or an installed package's."""
    return file.startswith((*_FRAMEWORK, _INSTALLED)) or is_standard(file) or "-packages/" in file


def is_standard(file: str) -> bool:
    return file.startswith("<frozen") or (file.startswith(_STANDARD) and "-packages/" not in file)


def is_model(file: str) -> bool:
    """A model may come from a package, such as transformers, but not from PyTorch's own layers."""
    return not (file.startswith(_FRAMEWORK) or is_standard(file))


def describe_line(file: str, number: int) -> str:
    code = linecache.getline(file, number).strip()
    return f"{file}:{number}" + (f", `{code}`" if code else "")


def _of_model(frames: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    """The frames go from the inside out. Those around the tracer are not the model's."""
    for frame, number in frames:
        if frame.f_code.co_filename in _TRACERS:
            break
        if is_model(frame.f_code.co_filename) and not _is_made_by_tracer(frame):
            yield frame, number


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> tuple[str, int] | None:
    return next(((frame.f_code.co_filename, number) for frame, number in _of_model(frames)), None)


def frames_of_model(innermost: FrameType) -> Iterator[FrameType]:
    return (frame for frame, _ in _of_model(traceback.walk_stack(innermost)))


def _is_made_by_tracer(frame: FrameType) -> bool:
    """It gives the model another signature, with `eval`."""
    return frame.f_code.co_filename == "<string>" and frame.f_globals.keys() <= {"fn", "__builtins__"}


def line_of_error(error: BaseException) -> str | None:
    found = _innermost(reversed(list(traceback.walk_tb(error.__traceback__))))
    return found and describe_line(*found)


def line_of_node(node: fx.Node) -> str | None:
    found = node.meta.get("custom", {}).get(_KEY)
    return found and describe_line(*found)


def present_line() -> str | None:
    """The line that is running, or that made the op which is being decomposed."""
    found = fx.traceback.get_current_meta().get("custom", {}).get(_KEY)
    found = found or _innermost(traceback.walk_stack(sys._getframe(1)))
    return found and describe_line(*found)


class NotingLines(TorchFunctionMode):
    """Notes the line on each traced op. PyTorch's own note names only lines of methods called `forward`."""

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (found := _innermost(traceback.walk_stack(sys._getframe(1)))) is None:
            return function(*args, **(kwargs or {}))
        with fx.traceback.annotate({_KEY: found}):
            return function(*args, **(kwargs or {}))


def first_line_after_which(condition: Callable[[], bool], run: Callable[[], object]) -> str | None:
    """Runs the model, and returns the first of its lines that makes the condition hold."""
    last: tuple[str, int] | None = None
    found: list[tuple[str, int]] = []

    def step(frame: FrameType, _event: str, _argument: object) -> Any:
        nonlocal last
        if found or not is_model(frame.f_code.co_filename):
            return None
        if last and condition():
            found.append(last)
        last = frame.f_code.co_filename, frame.f_lineno
        return step

    outer = sys.gettrace()
    sys.settrace(step)
    try:
        run()
    finally:
        sys.settrace(outer)
    return describe_line(*found[0]) if found else None


def layer_name(node: fx.Node) -> str:
    """The path of the innermost module that ran the op, as in `named_modules`."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return str(paths[-1]) if paths else ""


def place_of_node(node: fx.Node) -> str:
    return f"{node.name} in {layer}" if (layer := layer_name(node)) else node.name
