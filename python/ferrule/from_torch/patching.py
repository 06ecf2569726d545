"""Replaces functions of other libraries while a model is traced."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator


@contextlib.contextmanager
def replaced(functions: Iterable[tuple[object, str]], stand_in: Callable[..., object]) -> Iterator[None]:
    """In this thread, `stand_in` is called instead, with the function and its arguments."""
    thread = threading.get_ident()

    def replacing(original: Callable[..., object]) -> Callable[..., object]:
        def call(*args: object, **kwargs: object) -> object:
            is_ours = threading.get_ident() == thread
            return stand_in(original, *args, **kwargs) if is_ours else original(*args, **kwargs)

        return call

    with contextlib.ExitStack() as stack:
        for owner, name in functions:
            stack.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, replacing(original))
        yield
