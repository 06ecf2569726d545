"""Rounding to 8 bits, and exact products of integers."""

from math import inf, nan

import torch

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import E4M3, E5M2, F32, I8, I32, U8

table = Table("quantized", accuracy=Accuracy.EXACT)

# Ties of each type, the ends of its range, and numbers that are subnormal in it.
EDGES = [
    0,
    0.5,
    1.5,
    2.5,
    17,
    18,
    19,
    22,
    127.5,
    255.5,
    448,
    465,
    57344,
    61440,
    2**-10,
    3 * 2**-10,
    2**-17,
    inf,
]


def edges(p):
    return p.input(of=[nan, *EDGES, *(-edge for edge in EDGES), *torch.linspace(-300, 300, 50).tolist()])


@table.case()
def integers(p):
    x = edges(p)
    return {dtype.name: p.quantize(x, dtype) for dtype in (I8, U8)}


@table.case()
def float8(p):
    x = edges(p)
    return {dtype.name: p.cast(p.quantize(x, dtype), F32) for dtype in (E4M3, E5M2)}


def codes(declare, *shape, dtype=I8):
    """Bytes from all of their range, as i32."""
    bounds = torch.iinfo(dtype.torch_type)
    x = declare(*shape, within=(bounds.min, bounds.max), dtype=dtype)
    return x.program.cast(x, I32)


@table.case(dtypes=[I32])
def matmul(p):
    large = p.input(of=[[2**12 + 1] * 3])
    return {
        "signed": p.matmul(codes(p.input, 70, 48), codes(p.weight, 48, 40)),
        "zero_points": p.matmul(codes(p.input, 2, 5, 23, dtype=U8) - 131, codes(p.input, 23, 17) - -3),
        "beyond_f32": p.matmul(large, large, transpose_rhs=True),
    }


@table.case(dtypes=[I32])
def conv(p):
    x = codes(p.input, 2, 16, 7, 6, dtype=U8) - 131
    return {
        "padded": p.conv(x, codes(p.weight, 24, 16, 3, 3), p.weight(24, within=(-1e8, 1e8)), padding=[1, 1]),
        "grouped": p.conv(x, codes(p.weight, 16, 1, 3, 3), stride=[2, 2], groups=16),
    }
