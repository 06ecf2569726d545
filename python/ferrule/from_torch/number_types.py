"""Shows a model each symbolic number as the `int`, `float` or `bool` that it is outside a trace.

A model that asks for the type of a size, or of the result of `item()`, then takes the same way in both. One
that reads its text, or an attribute that only the plain type has, makes the trace depend on its value.
"""

import builtins
import contextlib
import dis
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch import nn

from ferrule.from_torch.lines import frames_of_model, is_model, is_standard
from ferrule.from_torch.messages import is_making_message
from ferrule.from_torch.patching import replaced
from ferrule.from_torch.scopes import scopes_of_layers, scopes_of_modules, shadowed

_EAGER_TYPES: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
# These ask on behalf of their caller, as for `numbers.Integral` and `singledispatch`.
_MESSENGERS = ("abc", "functools", "typing", __name__)
# The tracer computes with these.
_OF_TRACER = ("sympy", "mpmath")
_OPERATORS = ("BINARY_OP", "BINARY_MODULO")


def _is_asked_by_model() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _MESSENGERS:
        frame = frame.f_back
    return _is_frame_of_model(frame)


def _is_frame_of_model(frame: FrameType) -> bool:
    return _is_of_model(frame.f_code.co_filename, frame.f_globals.get("__name__") or "")


@functools.cache
def _is_of_model(file: str, module: str) -> bool:
    return is_model(file) and module.partition(".")[0] not in _OF_TRACER


def _plain(number: Any) -> Any:
    """The trace then holds only for this value, and fails if that comes from the data."""
    return _EAGER_TYPES[type(number)](number)


def _attribute(number: Any, name: str) -> Any:
    """`isinstance` and `match` believe `__class__` too, in whichever package they stand."""
    if name == "__class__" and _is_asked_by_model():
        return _EAGER_TYPES.get(type(number), type(number))
    return object.__getattribute__(number, name)


def _missing_attribute(number: Any, name: str) -> Any:
    if hasattr(_EAGER_TYPES[type(number)], name) and not name.startswith("_") and _is_asked_by_model():
        return getattr(_plain(number), name)
    return object.__getattribute__(number, name)


def _writer(frame: FrameType) -> FrameType | None:
    """The model's frame that wants a text, maybe through `logging` or `pprint`. None if PyTorch does."""
    while frame.f_back and is_standard(frame.f_code.co_filename):
        frame = frame.f_back
    return frame if _is_frame_of_model(frame) else None


def _as_text(usual: Callable[..., str]) -> Callable[..., str]:
    """For `__repr__` and `__format__`. A message gets the name of the symbol."""

    def text(number: Any, *form: str) -> str:
        if not (writer := _writer(sys._getframe(1))):
            return usual(number, *form)
        return str(number.node) if is_making_message(writer) else format(_plain(number), *form)

    return text


def _for_percent(usual: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For the conversion that `"%d" % n` makes. A message gets the traced value."""

    def convert(number: Any) -> Any:
        frame = sys._getframe(1)
        writer = dis.opname[frame.f_code.co_code[frame.f_lasti]] in _OPERATORS and _writer(frame)
        if writer and number.node.hint is not None and is_making_message(writer):
            return number.node.hint
        return usual(number)

    return convert


class _LikeType(type):
    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        """A metaclass that is defined meanwhile derives from the real `type`."""
        plain = tuple(type if type(base) is cls else base for base in bases)
        return super().__new__(cls, name, bases, members) if plain == bases else type(name, plain, members)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        kind = type(*args, **kwargs)
        return _Type if kind is type else _EAGER_TYPES.get(kind, kind)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, type)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, type)

    def __getitem__(cls, item: Any) -> Any:
        return type[item]


class _Type(type, metaclass=_LikeType):
    """Stands in for `type`, which does not ask the object."""


def _is_importing() -> bool:
    """A file that is half loaded could keep the stand-in for good."""
    return any(frame.f_code.co_name == "<module>" for frame in frames_of_model(sys._getframe()))


@contextlib.contextmanager
def eager_types(module: nn.Module) -> Iterator[None]:
    """Finding the scopes takes time, so that waits until the trace makes its first symbolic number."""
    with contextlib.ExitStack() as stack:
        module_count = 0

        def shadow_type() -> None:
            nonlocal module_count
            if module_count != len(sys.modules) and not _is_importing():
                module_count = len(sys.modules)
                scopes = [*scopes_of_layers(module), *scopes_of_modules(excluded=_OF_TRACER)]
                stack.enter_context(shadowed("type", _Type, scopes))

        def attribute(number: Any, name: str) -> Any:
            shadow_type()
            return _attribute(number, name)

        def importing(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            imported = usual(*args, **kwargs)
            if module_count:
                shadow_type()
            return imported

        def patch(kind: type, name: str, method: Callable[..., Any]) -> None:
            stack.enter_context(mock.patch.object(kind, name, method, create=True))

        for kind in _EAGER_TYPES:
            patch(kind, "__getattribute__", attribute)
            patch(kind, "__getattr__", _missing_attribute)
            patch(kind, "__repr__", _as_text(kind.__repr__))
            patch(kind, "__format__", _as_text(kind.__format__))
        patch(torch.SymInt, "__int__", _for_percent(torch.SymInt.__int__))
        patch(torch.SymFloat, "__float__", _for_percent(torch.SymFloat.__float__))
        stack.enter_context(replaced([(builtins, "__import__")], importing))
        yield
