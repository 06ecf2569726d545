"""Python values as MLIR spells them."""

import inspect
import math
import struct


class Index:
    """An affine expression that records its own text, so that one lambda is both a map and its twin."""

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text

    def __add__(self, other):
        return Index(f"({self} + {other})")

    def __sub__(self, other):
        return Index(f"({self} - {other})")

    def __mul__(self, other):
        return Index(f"({self} * {other})")

    def __floordiv__(self, other):
        return Index(f"({self} floordiv {other})")

    def __mod__(self, other):
        return Index(f"({self} mod {other})")


def affine_map(function):
    names = list(inspect.signature(function).parameters)
    results = function(*map(Index, names))
    return f"affine_map<({', '.join(names)}) -> ({', '.join(map(str, results))})>"


def literal(value):
    """An attribute, or the elements of a constant. Only an f64 attribute may be infinite or NaN."""
    match value:
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return "0x" + struct.pack(">d", value).hex().upper()
        case float():
            return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
        case list():
            return f"[{', '.join(map(literal, value))}]"
    return affine_map(value) if callable(value) else str(value)


def tensor_type(shape, dtype):
    return f"tensor<{'x'.join([*map(str, shape), dtype.name])}>"
