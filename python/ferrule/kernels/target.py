"""The target of the compile under way, for kernels that an importer compiles itself."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

# None stands for the one that suits the GPU.
TARGET: ContextVar[str | None] = ContextVar("target", default=None)


@contextlib.contextmanager
def targeting(target: str | None) -> Iterator[None]:
    token = TARGET.set(target)
    try:
        yield
    finally:
        TARGET.reset(token)
