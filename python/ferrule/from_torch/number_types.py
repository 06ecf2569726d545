"""Shows a model each symbolic number as the `int`, `float` or `bool` that it is outside a trace.

A model that asks for the type of a size, or of the result of `item()`, then takes the same way in both.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import nn

from ferrule.from_torch.lines import is_model
from ferrule.from_torch.scopes import scopes_of_packages, shadowed

_EAGER_TYPES: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
# These ask on behalf of their caller, as for `numbers.Integral` and `singledispatch`.
_MESSENGERS = ("abc", "functools", "typing", __name__)
# The tracer computes with these.
_OF_TRACER = ("sympy", "mpmath")


def _is_asked_by_model() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _MESSENGERS:
        frame = frame.f_back
    return _is_of_model(frame.f_code.co_filename, frame.f_globals.get("__name__") or "")


@functools.cache
def _is_of_model(file: str, module: str) -> bool:
    return is_model(file) and module.partition(".")[0] not in _OF_TRACER


def _attribute(number: Any, name: str) -> Any:
    """`isinstance` and `match` believe `__class__` too, in whichever package they stand."""
    if name == "__class__" and _is_asked_by_model():
        return _EAGER_TYPES.get(type(number), type(number))
    return object.__getattribute__(number, name)


class _LikeType(type):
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


@contextlib.contextmanager
def eager_types(module: nn.Module) -> Iterator[None]:
    """Finding the scopes takes time, so that waits until the trace makes its first symbolic number."""
    with contextlib.ExitStack() as stack:
        is_shadowed = False

        def attribute(number: Any, name: str) -> Any:
            nonlocal is_shadowed
            if not is_shadowed:
                is_shadowed = True
                stack.enter_context(shadowed("type", _Type, scopes_of_packages(module)))
            return _attribute(number, name)

        for kind in _EAGER_TYPES:
            stack.enter_context(mock.patch.object(kind, "__getattribute__", attribute))
        yield
