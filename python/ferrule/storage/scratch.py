"""Temporary files that cannot be left behind."""

import os
import tempfile
import weakref
from pathlib import Path


class Scratch(os.PathLike[str]):
    """A temporary file that is in no folder. It ends with this object or the process, and not before.

    A forked child shares it, so it is written only once. A pickle holds its contents.
    """

    def __init__(self, contents: bytes = b"") -> None:
        Path(tempfile.gettempdir()).mkdir(0o700, parents=True, exist_ok=True)  # A cleaner may remove it.
        with tempfile.TemporaryFile() as file:
            file.write(contents)
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def __fspath__(self) -> str:
        """A path for this process, and for a child that inherits the descriptor."""
        return f"/proc/self/fd/{self.descriptor}"

    __str__ = __fspath__

    def __reduce__(self) -> tuple[type["Scratch"], tuple[bytes]]:
        return Scratch, (Path(self).read_bytes(),)
