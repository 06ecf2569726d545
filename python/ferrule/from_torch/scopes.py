"""Replaces one of Python's builtins in the model's files alone, which spares PyTorch's code the detour."""

import contextlib
import sys
from collections.abc import Container, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

from ferrule.from_torch.lines import is_model

Scope = dict[str, Any]

# Any other way to ask would make a lazy module load.
_SCOPE_OF = vars(ModuleType)["__dict__"].__get__


def scopes_of_layers(module: nn.Module) -> list[Scope]:
    """Those of the files that define the module's layers and functions."""
    parts = (part for each in module.modules() for part in (type(each).forward, *vars(each).values()))
    scopes = {id(part.__globals__): part.__globals__ for part in parts if isinstance(part, FunctionType)}
    return [scope for scope in scopes.values() if is_model(scope.get("__file__") or "")]


def scopes_of_modules(excluded: Container[str]) -> Iterator[Scope]:
    """Those of all imported files that a model's code could be in, but for some packages."""
    for name, each in list(sys.modules.items()):
        file = issubclass(type(each), ModuleType) and (scope := _SCOPE_OF(each)).get("__file__")
        if file and is_model(file) and name.partition(".")[0] not in excluded:
            yield scope


@contextlib.contextmanager
def shadowed(name: str, substitute: Any, scopes: Iterable[Scope]) -> Iterator[None]:
    """A scope that has the name already keeps its own."""
    changed = []
    try:
        for scope in scopes:
            if name not in scope:
                scope[name] = substitute
                changed.append(scope)
        yield
    finally:
        for scope in changed:
            if scope.get(name) is substitute:
                del scope[name]
