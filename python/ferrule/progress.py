"""Shows what a long compile is doing, on a terminal."""

import contextlib
import itertools
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

_PATIENCE_SECONDS = 3
_ERASE = "\x1b[K"
_steps = ContextVar[list[str] | None]("steps", default=None)


@contextlib.contextmanager
def doing(step: str) -> Iterator[None]:
    """The innermost step is shown on one line of standard error, which is gone when the outermost ends."""
    with contextlib.ExitStack() as stack:
        if (steps := _steps.get()) is None:
            stack.callback(_steps.reset, _steps.set(steps := [step]))
            if sys.stderr and sys.stderr.isatty():
                done = threading.Event()
                painter = threading.Thread(target=_paint, args=(sys.stderr, steps, done), daemon=True)
                painter.start()
                stack.callback(painter.join)
                stack.callback(done.set)
        steps.append(step)
        stack.callback(steps.pop)
        yield


def _paint(terminal: TextIO, steps: list[str], done: threading.Event) -> None:
    """The cursor stays at the start of the line, so a message writes over it."""
    for seconds in itertools.count(1):
        is_done = done.wait(1)
        if seconds - is_done >= _PATIENCE_SECONDS:
            terminal.write(_ERASE if is_done else f"{_ERASE}ferrule: {steps[-1]}, {seconds} s\r")
            terminal.flush()
        if is_done:
            return
