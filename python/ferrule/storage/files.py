"""A user's files: telling their kind, mapping them, and replacing one in one step."""

import contextlib
import mmap
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ferrule.errors import InputError

ARTIFACT, SAFETENSORS, ARCHIVE = "an artifact", "a safetensors file", "a PyTorch or NumPy archive"
# The kinds of file that hold tensors, by where their signature starts.
_SIGNATURES: dict[str, tuple[int, bytes | tuple[bytes, ...]]] = {
    ARTIFACT: (0, b"FERRULE\0"),
    SAFETENSORS: (4, b"\0\0\0\0{"),
    ARCHIVE: (0, (b"PK\3\4", b"\x80\2\x8a\nl")),  # A zip file, or the pickle of an older `torch.save`
    "a .npy file": (0, b"\x93NUMPY"),
}


def mapped(path: str | os.PathLike[str]) -> memoryview:
    """The bytes of a file, which are read as they are used."""
    with Path(path).open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def kind_of(path: Path) -> str | None:
    """What kind of file of tensors this is, if any."""
    with path.open("rb") as file:
        start = file.read(16)
    found = (kind for kind, (at, signature) in _SIGNATURES.items() if start.startswith(signature, at))
    return next(found, "an ONNX model" if start and path.suffix == ".onnx" else None)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], kind: str) -> Iterator[BinaryIO]:
    """Writes a file of `kind` beside `path` and renames it, so that a failure leaves an old file whole."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device must not be replaced.
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        old = target.stat() if target.exists() else None
        if old and (other := kind_of(target)) not in (None, kind):
            raise InputError(
                f"'{path}' is {other}, whose tensors would be lost; remove it, or write elsewhere"
            )
        partial = target.with_name(f".ferrule-{uuid.uuid4().hex}")
        try:
            # No one who could not read the old file can ever read the new one.
            partial.touch(0o600 if old else 0o666, exist_ok=False)
            with partial.open("wb") as file:
                if old:
                    _inherit_access(file.fileno(), old)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None


def _inherit_access(descriptor: int, old: os.stat_result) -> None:
    with contextlib.suppress(OSError):  # Only root can give a file away.
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
