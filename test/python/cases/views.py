"""Ops that move elements. All are exact."""

from math import inf, nan

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, FLOATS, I1, I32, I64

table = Table("view", dtypes=[*FLOATS, I1], accuracy=Accuracy.EXACT)


@table.case()
def reshape(p):
    x = p.input(2, 3, 10)
    return {
        "flat": p.reshape(x, (60,)),
        "mixed": p.reshape(x, (5, 1, 12)),
        "rank_0": p.reshape(p.input(1, 1), ()),
    }


@table.case()
def transpose(p):
    return {
        "matrix": p.transpose(p.input(67, 45), order=[1, 0]),
        "cycle": p.transpose(p.input(3, 5, 8), order=[-1, 0, 1]),
        "last_stays": p.transpose(p.input(2, 3, 1, 5, 8), order=[3, 2, 0, 1, 4]),
    }


@table.case()
def broadcast(p):
    return {
        "rank_0": p.broadcast(p.input(), (5, 7)),
        "inner": p.broadcast(p.input(3, 1), (2, 3, 8)),
        "middle": p.broadcast(p.weight(2, 1, 4), (2, 33, 4)),
    }


@table.case()
def slices(p):
    x = p.input(7, 16)
    return {
        "unaligned": p.slice(x, (5, 8), start=[1, 3]),
        "stepped": p.slice(x, (3, 5), start=[0, 1], step=[3, 3]),
        "backwards": p.slice(x, (7, 8), start=[6, 15], step=[-1, -2]),
        "one_element": p.slice(x, (1, 1), start=[6, 15]),
    }


@table.case(dtypes=FLOATS)
def pad(p):
    x = p.input(3, 8)
    return {
        "zeros": p.pad(x, low=[1, 3], high=[2, 1]),
        "value": p.pad(x, low=[0, 4], high=[0, 4], value=-1.5),
        "trims": p.pad(x, low=[-1, 2], high=[1, -3]),
        "infinity": p.pad(x, low=[0, 1], high=[0, 0], value=-inf),
        "nan": p.pad(x, low=[1, 0], high=[0, 0], value=nan),
    }


@table.case()
def concat(p):
    x = p.input(3, 4)
    return {
        "outer": p.concat(x, p.weight(5, 4), axis=0),
        "inner": p.concat(x, p.input(3, 1), x, p.input(3, 7), axis=-1),
        "nested": p.concat(p.concat(x, x, axis=1), p.input(2, 8), axis=0),
        "single": p.concat(x, axis=0),
    }


@table.case(dtypes=FLOATS)
def remap(p):
    x = p.input(6, 8)
    return {
        "windows": p.remap(x, (6, 4, 3), by=lambda r, i, t: (r, i * 2 + t - 1)),
        "outside": p.remap(x, (8, 8), by=lambda i, j: (i - 1, j + i), outside=2.5),
        "diagonal": p.remap(x, (6,), by=lambda i: (i, i)),
        "below_zero": p.remap(x, (16, 12), by=lambda i, j: ((i - 3) // 2, (j - 5) % 8)),
    }


@table.case(dtypes=[F32, F16])
def chains(p):
    x = p.input(4, 6, 5)
    turned = p.transpose(x, order=[2, 0, 1])
    padded = p.pad(x, low=[0, 1, 2], high=[1, 0, 1], value=3.0)
    return {
        "transposes": p.transpose(turned, order=[0, 2, 1]),
        "shuffle": p.transpose(p.reshape(turned, (3, 8, 5)), order=[1, 2, 0]),
        "pad_of_pad": p.pad(padded, low=[1, 1, -1], high=[0, 0, 2], value=-2.0),
        "slice_of_pad": p.slice(padded, (5, 3, 4), start=[0, 6, 0], step=[1, -3, 2]),
        "pad_of_slice": p.pad(p.slice(x, (2, 4, 3), start=[1, 1, 1]), low=[1, 1, 1], high=[1, 1, 1]),
        "reshape_of_concat": p.reshape(p.concat(x, p.broadcast(p.input(5), (4, 1, 5)), axis=1), (10, 14)),
    }


@table.case()
def large_transposes(p):
    return {
        "vectors": p.transpose(p.input(2, 200, 136), order=[0, 2, 1]),
        "primes": p.transpose(p.input(67, 3, 211), order=[2, 1, 0]),
    }


@table.case()
def concat_in_runs(p):
    def joined(shapes, axis):
        return p.concat(*(p.input(*shape) for shape in shapes), axis=axis)

    along = joined([(40, 16), (40, 8), (40, 24), (40, 8), (40, 16)], axis=1)
    return {
        "along": along,
        "across": joined([(3, 96), (7, 96), (1, 96), (5, 96)], axis=0),
        "shorter_than_a_vector": joined([(64, 6), (64, 2), (64, 8)], axis=1),
        "shifted": p.slice(along, (40, 64), start=[0, 3]),
        "reversed": p.slice(along, (40, 72), start=[0, 71], step=[1, -1]),
        "every_other": p.slice(along, (40, 32), start=[0, 1], step=[1, 2]),
    }


@table.case(dtypes=[F32])
def many_concat_operands(p):
    return p.concat(*(p.input(2, 1 + index % 3) for index in range(40)), axis=1)


@table.case(dtypes=[*FLOATS, I1, I32, I64])
def gather(p):
    x = p.input(5, 40, 24, within=(-99, 99))
    rows = p.input(3, 7, within=(-40, 39), dtype=I64)
    return {
        "middle": p.gather(x, rows, axis=1),
        "last": p.gather(x, p.weight(9, within=(-24, 23), dtype=I32), axis=-1),
        "one": p.gather(x, p.constant(-2, dtype=I64), axis=0),
        "twice": p.gather(x, p.gather(rows, p.constant([2, 0], dtype=I32), axis=0), axis=1),
    }


@table.case(dtypes=[I32, I64])
def integers(p):
    a, b = p.input(64, 33, within=(-40000, 40000)), p.input(33, within=(1, 300))
    padded = p.pad(p.transpose(a, order=[1, 0]), low=[1, 0], high=[0, 2], value=-7.0)
    return {
        "arithmetic": p.div(a * b - a, p.neg(b)) + p.abs(a),
        "limits": p.min(p.max(a, b), b * b),
        "choice": p.select(p.compare("le", a, b), a, b),
        "moved": p.concat(padded, padded, axis=0),
        "floats": p.cast(p.cast(a, F32) * 0.25, p.dtype),
    }
