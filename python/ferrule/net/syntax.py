"""Attributes as literals of MLIR."""

import math
import struct

import numpy as np

from ferrule.net.attributes import Attribute, Elements, IndexMap, Keyword, Listed
from ferrule.net.dtype import Array, DType


def literal(attribute: Attribute) -> str:
    match attribute:
        case str():
            return string(attribute)
        case int():
            return str(attribute)
        case float():
            return _real(attribute)
        case tuple():
            return str(list(attribute))
        case Keyword(word):
            return word
        case IndexMap(formula):
            return f"affine_map<{formula}>"
        case Listed(entries):
            return f"[{', '.join(map(_entry, entries))}]"
        case Elements(stored, dtype):
            return f"dense<{_nested(stored, dtype)}>"
    raise AssertionError(f"{attribute} has no literal")


def string(text: str) -> str:
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data) + '"'


def _entry(entry: str | float) -> str:
    """With no type, the bits of an infinity would be read as a whole number."""
    return (
        f"{_real(entry)} : f64"
        if isinstance(entry, float)
        else literal(entry if isinstance(entry, str) else int(entry))
    )


def _real(number: float) -> str:
    """An f64 literal. MLIR needs a point in it, and has no word for infinity or NaN."""
    if not math.isfinite(number):
        return "0x" + struct.pack(">d", number).hex().upper()
    digits, e, exponent = repr(number).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent}"


def _nested(stored: Array, dtype: DType) -> str:
    """The exact elements of an encoded array."""
    if stored.ndim:
        return f"[{', '.join(_nested(part, dtype) for part in stored)}]"
    if dtype is DType.i1:
        return "true" if stored else "false"
    if dtype.is_integer:
        return str(int(stored))
    number = float(dtype.decode(np.asarray(stored)))
    return _real(number) if math.isfinite(number) else f"0x{int(stored.view(f'u{stored.itemsize}')):X}"
