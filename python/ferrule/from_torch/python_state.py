"""The Python objects that a model can reach, so that what its `forward` changes can be seen and undone."""

import argparse
import collections
import contextlib
import functools
import inspect
import io
import itertools
import pickle
import random
import sys
import threading
import types
import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from ferrule.errors import ModelError
from ferrule.from_torch.in_place import written_by
from ferrule.from_torch.lines import is_library
from ferrule.net import Array

# Larger ones are data sets and vocabularies, which would take too long to open or to copy. Each is one place,
# with a checksum.
_MOST_ITEMS, _MOST_ELEMENTS = 10_000, 1 << 20
_SEQUENCES = (list, collections.deque)
_CONTAINERS = (dict, tuple, *_SEQUENCES)
_TABLES_OF_MODULES = ("_parameters", "_buffers", "_modules")
_HOLDERS = (
    types.SimpleNamespace,
    argparse.Namespace,
    threading.local,
    collections.UserDict,
    collections.UserList,
    collections.ChainMap,
)
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_CACHE = type(functools.cache(id))
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


@dataclass(frozen=True)
class Place:
    """An attribute, an item or a variable."""

    value: Any
    # What it held beside other places, in a form that can be compared.
    contents: object
    assign: Callable[[Any], None] | None


class Snapshot:
    """It follows attributes and containers, and the variables that the user's own functions name."""

    def __init__(self, module: nn.Module | None, body: object = None) -> None:
        """The variables of a loop's `body` are followed even if it comes from a library."""
        self._body = body
        self.places: dict[str, Place] = {}
        self._undo: list[Callable[[], object]] = []
        self._large: dict[str, frozenset[int]] = {}
        seen: set[int] = set()
        waiting: collections.deque[tuple[str, Any, Any]] = collections.deque(
            [
                ("self", module, None),
                ("the body", body, None),
                ("Python's random", random.random.__self__, None),  # type: ignore[attr-defined]
                ("numpy.random", np.random.rand.__self__, None),  # type: ignore[attr-defined]
            ]
        )
        while waiting:
            path, value, assign = waiting.popleft()
            while path in self.places:  # Two functions or classes may have one name.
                path += "'"
            if _is_large(value):
                self._large[path] = frozenset(seen - {id(value)})
            self.places[path] = Place(value, self._contents(path, value), assign)
            if id(value) not in seen:
                seen.add(id(value))
                waiting.extend(self._open(path, value, assign))

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def check_restored(self) -> None:
        """Nothing is kept of what lies within a large array, or within the items of a large container."""
        for path in self._large:
            if self._contents(path, self.places[path].value) != self.places[path].contents:
                raise ModelError(
                    f"it changes what {path} holds, which is too large to be followed from call to call; "
                    "keep the part that changes in a buffer"
                )

    def _contents(self, path: str, value: Any) -> object:
        return _checksum(value, self._large[path]) if path in self._large else _contents(value)

    def _open(self, path: str, value: Any, assign: Any) -> Iterator[tuple[str, Any, Any]]:
        """Keeps what the value holds, and yields its places."""
        if isinstance(value, (Tensor, *_SYMBOLS)):
            return
        if isinstance(value, np.ndarray):
            self._keep_elements(value)
        elif isinstance(value, types.MethodType):
            yield f"{path}.__self__", value.__self__, None
            yield f"{path}.__func__", value.__func__, None
        elif isinstance(value, types.BuiltinMethodType) and isinstance(value.__self__, (set, *_CONTAINERS)):
            yield f"{path}.__self__", value.__self__, None
        elif isinstance(value, functools.partial):
            yield from (
                (f"{path}.{name}", getattr(value, name), None) for name in ("func", "args", "keywords")
            )
        elif isinstance(value, types.FunctionType):
            yield from self._variables(value)
        elif isinstance(value, _CACHE):
            self._undo.append(functools.partial(_clear_if_added_to, value, value.cache_info().misses))
            yield f"{path}.__wrapped__", value.__wrapped__, None
        elif isinstance(value, staticmethod | classmethod):
            yield f"{path}.__func__", value.__func__, None
        elif isinstance(value, type):
            if not is_library(getattr(sys.modules.get(value.__module__), "__file__", None) or "<frozen"):
                names = [name for name in vars(value) if not name.startswith("__") or name == "__call__"]
                yield from self._attributes(value.__name__, value, names)
        elif isinstance(value, tuple):
            yield from _items_of_tuple(path, [] if _is_large(value) else list(value), assign)
        elif isinstance(value, set) or _is_large(value):
            self._keep_items(value)
        elif isinstance(value, _CONTAINERS):
            yield from self._items(lambda key: f"{path}[{key!r}]", value)
        elif _has_places(value):
            yield from self._object(path, value)

    def _object(self, path: str, value: Any) -> Iterator[tuple[str, Any, Any]]:
        for kind in type(value).__mro__:
            yield f"class {kind.__module__}.{kind.__qualname__}", kind, None
            slots = [n for n, each in vars(kind).items() if isinstance(each, types.MemberDescriptorType)]
            yield from self._attributes(path, value, slots if "__slots__" in vars(kind) else [])
        for place in self._items(lambda key: f"{path}.{key}", getattr(value, "__dict__", {})):
            if isinstance(value, nn.Module) and place[0].removeprefix(f"{path}.") in _TABLES_OF_MODULES:
                yield from self._items(lambda key: f"{path}.{key}", place[1])
            else:
                yield place

    def _items(self, name: Callable[[Any], str], container: Any) -> Iterator[tuple[str, Any, Any]]:
        for key, item in self._keep_items(container):
            assign = functools.partial(container.__setitem__, key)
            yield name(key if isinstance(key, str | int | tuple) else id(key)), item, assign

    def _attributes(self, path: str, owner: Any, names: list[str]) -> Iterator[tuple[str, Any, Any]]:
        # Looking a method up on its class would bind it.
        read = inspect.getattr_static if isinstance(owner, type) else getattr
        for name in names:
            with contextlib.suppress(AttributeError, ValueError):  # A slot or a cell may be empty.
                assign = functools.partial(setattr, owner, name)
                value = self._keep(functools.partial(read, owner, name), assign)
                yield f"{path}.{name}".removesuffix(".cell_contents"), value, assign

    def _variables(self, function: Any) -> Iterator[tuple[str, Any, Any]]:
        code, attributes = function.__code__, vars(function)
        if is_library(code.co_filename) and function is not self._body:
            if "__wrapped__" in attributes:
                yield f"what {function.__qualname__} wraps", function.__wrapped__, None
            return
        yield from self._items(lambda key: f"{function.__qualname__}.{key}", attributes)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield from self._attributes(f"{name} of {function.__qualname__}", cell, ["cell_contents"])
        for name in _names(code) & function.__globals__.keys():
            assign = functools.partial(function.__globals__.__setitem__, name)
            value = self._keep(functools.partial(function.__globals__.get, name), assign)
            yield f"{function.__module__}.{name}", value, assign
            if inspect.ismodule(value) and not is_library(vars(value).get("__file__") or "<frozen"):
                yield from self._attributes(value.__name__, value, sorted(_names(code) & vars(value).keys()))
        yield from self._attributes(function.__qualname__, function, ["__defaults__", "__kwdefaults__"])

    def _keep(self, read: Callable[[], Any], assign: Callable[[Any], object]) -> Any:
        value = read()
        self._undo.append(lambda: read() is value or assign(value))
        return value

    def _keep_items(self, container: Any) -> list[tuple[Any, Any]]:
        items = list(dict.items(container) if isinstance(container, dict) else enumerate(container))
        self._undo.append(lambda: _refill(container, items))
        return items

    def _keep_elements(self, array: Array) -> None:
        if array.size <= _MOST_ELEMENTS and array.flags.writeable:
            self._undo.append(functools.partial(np.copyto, array, array.copy()))


def _items_of_tuple(path: str, items: list[Any], assign: Any) -> Iterator[tuple[str, Any, Any]]:
    """An item is assigned by giving the tuple's own place another tuple."""

    def replace(index: int, item: object) -> None:
        items[index] = item
        assign(tuple(items))

    for index, item in enumerate(items):
        yield f"{path}[{index}]", item, assign and functools.partial(replace, index)


def _has_places(value: object) -> bool:
    return isinstance(value, _HOLDERS) or not _is_opaque(value)


def _is_opaque(value: object) -> bool:
    """Python's own objects, such as loggers and queues, hold nothing of the model's. Nor do a tracer's."""
    package = type(value).__module__.partition(".")[0]
    if package == "ferrule" or type(value).__module__.startswith(("torch._", "torch.fx.")):
        return not isinstance(value, nn.Module)
    return package in sys.stdlib_module_names or isinstance(value, (types.ModuleType, *GENERATORS))


def is_iterator(value: object) -> bool:
    """One of Python's own, whose position can be neither seen nor put back. Files do not count."""
    owner = value.__self__ if isinstance(value, types.MethodWrapperType) else value
    return type(owner).__module__ in ("builtins", "itertools") and isinstance(owner, Iterator)


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return {*code.co_names, *itertools.chain(*inner)}


def _contents(value: Any) -> object:
    if value is None or isinstance(value, int | float | complex | str | bytes | np.generic):
        return repr(value)
    if isinstance(value, _CONTAINERS):
        return len(value)
    if isinstance(value, _SYMBOLS):
        return str(value.node._expr)  # `expr` changes as the tracer learns more.
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return generator_state(value) if isinstance(value, GENERATORS) else type(value)


def _is_large(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.size > _MOST_ELEMENTS
    return isinstance(value, _CONTAINERS) and len(value) > _MOST_ITEMS


def _checksum(value: Any, followed: Container[int]) -> int:
    """Of all that the value holds, but for the objects that are `followed` as places of their own."""
    with torch._C.DisableTorchFunction():
        _Summary(file := io.BytesIO(), followed).write(value)
    return zlib.crc32(file.getbuffer())


class _Summary(pickle.Pickler):
    """Goes through Python's own containers with no step in Python. Nothing loads what it writes."""

    def __init__(self, file: io.BytesIO, followed: Container[int]) -> None:
        super().__init__(file)
        self._followed, self._waiting = followed, list[Any]()

    def write(self, value: Any) -> None:
        self.dump(value)
        while self._waiting:
            objects, self._waiting = self._waiting, []
            self.dump([*map(self._held_by, objects)])

    def reducer_override(self, value: Any) -> Any:
        """Any other object is put off, as a long chain of them would overflow the stack."""
        if value is list:
            return NotImplemented
        self._waiting.append(value)
        return list, ()

    def _held_by(self, value: Any) -> object:
        if id(value) in self._followed or isinstance(value, type):
            return id(value)
        if isinstance(value, Tensor):
            return id(value), value.is_inference() or value._version
        if isinstance(value, np.ndarray):
            if isinstance(value, np.memmap) or not value.flags.writeable:
                return id(value)
            return value.tolist() if value.dtype.hasobject else zlib.crc32(value.ravel("K").view(np.uint8))
        if isinstance(value, _CONTAINERS):
            return list(dict.items(value) if isinstance(value, dict) else value)
        if isinstance(value, (np.generic, *GENERATORS)):
            return _contents(value)
        return id(value), getattr(value, "__dict__", None) if _has_places(value) else None


def generator_state(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    bits = generator.bit_generator if isinstance(generator, np.random.Generator) else generator._bit_generator
    return pickle.dumps(bits.state)


def _clear_if_added_to(cache: Any, misses: int) -> None:
    """A `functools` cache cannot drop single entries."""
    if cache.cache_info().misses != misses:
        cache.cache_clear()


def _refill(container: Any, items: list[tuple[Any, Any]]) -> None:
    is_dict = isinstance(container, dict)
    now = list(dict.items(container) if is_dict else enumerate(container))
    if len(now) == len(items) and all(a[1] is b[1] for a, b in zip(now, items, strict=True)):
        return
    container.clear()
    fill = container.extend if isinstance(container, _SEQUENCES) else container.update
    fill(items if is_dict else [item for _, item in items])


class DataGuard(TorchFunctionMode):
    """The tracer does not see `.data`. Reading it becomes `detach`, and assigning to it is refused."""

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == Tensor.data.__set__ and not nn.parameter.is_lazy(args[0]):  # type: ignore[attr-defined]
            raise ModelError("assigning to `.data` cannot be compiled")
        if function == Tensor.data.__get__ and not nn.parameter.is_lazy(args[0]):  # type: ignore[attr-defined]
            return args[0].detach()
        return function(*args, **(kwargs or {}))


class _UndoingWrites(TorchFunctionMode):
    """The tracer really does `tensor += 1`, unless the tensor is a parameter or a buffer."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        super().__init__()
        self._undo = undo

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for tensor in written_by(function, args, kwargs or {}):
            if type(tensor) is Tensor and not is_functorch_wrapped_tensor(tensor):
                with _disable_current_modes(), torch._C.DisableTorchFunction():
                    self._undo.callback(_put_back, tensor.detach(), tensor.detach().clone())
        return function(*args, **(kwargs or {}))


def _put_back(tensor: Tensor, elements: Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()), _disable_current_modes():
        if not torch.equal(tensor, elements):
            tensor.copy_(elements)


@contextlib.contextmanager
def preserved(module: nn.Module) -> Iterator[None]:
    """Undoes what tracing does to the user's objects, which would be left with tensors that have no data."""
    snapshot = Snapshot(module)
    with contextlib.ExitStack() as undo:
        undo.callback(snapshot.restore)
        with _UndoingWrites(undo):
            yield
    snapshot.check_restored()
