"""Literals and clauses in MLIR's syntax."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from ferrule.net.dtype import Array, DType
from ferrule.net.value import Value

Clause = Value | bool | int | float | str | Sequence[int] | None


def string(text: str) -> str:
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data) + '"'


def real(number: float | None) -> str | None:
    """An f64 literal. MLIR needs a point in it, and has no word for infinity or NaN."""
    if number is None:
        return None
    if not math.isfinite(number):
        return "0x" + struct.pack(">d", number).hex().upper()
    digits, e, exponent = repr(float(number)).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"


def is_splat(stored: Array) -> bool:
    bits = stored.reshape(-1).view(f"u{stored.itemsize}")
    return bool((bits == bits[0]).all())


def dense(stored: Array, dtype: DType) -> str:
    """An exact `dense<...>` literal of an encoded array."""

    def element(item: Array) -> str:
        if dtype is DType.i1:
            return "true" if item else "false"
        if dtype.is_integer:
            return str(int(item))
        number = float(dtype.decode(np.asarray(item)))
        return str(real(number)) if math.isfinite(number) else f"0x{int(item.view(f'u{item.itemsize}')):X}"

    def nested(part: Array) -> str:
        return f"[{', '.join(map(nested, part))}]" if part.ndim else element(part)

    return f"dense<{element(stored.reshape(-1)[0]) if is_splat(stored) else nested(stored)}>"


def clauses(**items: Clause) -> str:
    """` keyword value` for each item, a bare keyword for True, and nothing for False or None."""
    text = ""
    for keyword, item in items.items():
        if item is None or item is False:
            continue
        if item is True:
            text += f" {keyword}"
        elif isinstance(item, Value):
            text += f" {keyword} {item.name}"
        elif isinstance(item, str) or np.isscalar(item):
            text += f" {keyword} {item!s}"
        else:
            text += f" {keyword} {[int(entry) for entry in np.asarray(item)]}"
    return text
