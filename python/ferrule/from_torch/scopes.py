"""Replaces one of Python's builtins in the model's files alone, which spares PyTorch's code the detour."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

from ferrule.from_torch.lines import is_library, is_model

Scope = dict[str, Any]

# Any other way to ask would make a lazy module load.
_SCOPE_OF = vars(ModuleType)["__dict__"].__get__


def scopes_of_layers(module: nn.Module) -> list[Scope]:
    """Those of the files that define the module's layers and functions."""
    parts = (part for each in module.modules() for part in (type(each).forward, *vars(each).values()))
    scopes = {id(part.__globals__): part.__globals__ for part in parts if isinstance(part, FunctionType)}
    return [scope for scope in scopes.values() if is_model(scope.get("__file__") or "")]


def scopes_of_packages(module: nn.Module) -> list[Scope]:
    """Also those of the user's own files, and of each package that defines a layer or that one imports."""
    scopes = scopes_of_layers(module)
    names = {kind.__module__ for each in module.modules() for kind in type(each).__mro__}
    names |= {_home_of(each) for scope in scopes for each in list(scope.values())}
    packages = {name.partition(".")[0] for name in names}
    for name, each in list(sys.modules.items()):
        file = issubclass(type(each), ModuleType) and (scope := _SCOPE_OF(each)).get("__file__")
        if file and is_model(file) and (name.partition(".")[0] in packages or not is_library(file)):
            scopes.append(scope)
    return scopes


def _home_of(value: Any) -> str:
    """The name of a module, or of the one that defines a function or a class."""
    if issubclass(type(value), ModuleType):
        return str(_SCOPE_OF(value).get("__name__"))
    return str(value.__module__) if issubclass(type(value), FunctionType | type) else ""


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
