"""Lets a tracer watch the bodies that are traced once, whose changes to Python's state would not repeat."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

# It is given the user's function, a way to call that, and the arguments. It gives the result.
Watcher = Callable[[object, Callable[..., Any], Sequence[Any]], Any]

_WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def unwatched(_body: object, run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return run(*arguments)


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def watched(body: object, run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """`run(*arguments)`. Under the user's own `torch.export`, no watcher has been set."""
    from ferrule.from_torch.iterations import without_effects

    return (_WATCHER.get() or without_effects)(body, run, arguments)
