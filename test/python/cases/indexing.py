"""Scans, sorts, scatters and bits, at sizes that take each of their paths."""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table, on_small_integers
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, I8, I32, I64, U8

table = Table("index", dtypes=[F32, F16])
add_exact = partial(table.add, accuracy=Accuracy.EXACT)


def draw(p, *shape, within, dtype=I64):
    return p.input(*shape, within=within, dtype=dtype)


def scans(shape, axis, p):
    x = p.input(*shape, within=(-0.1, 0.11))
    signs = p.input(of=torch.ones(shape).cumsum(axis).remainder(7).clamp(max=1) * 2 - 1)
    return {
        "sum": p.scan("sum", x, axes=[axis]),
        "reverse": p.scan("sum", x, axes=[axis], reverse=True),
        "prod": p.scan("prod", signs, axes=[axis], reverse=True),
        "max": p.scan("max", x - 1, axes=[axis]),
        "min": p.scan("min", x + 1, axes=[axis]),
    }


for name, shape, axis in [
    ("tiny", (50, 3), 1),
    ("warp", (5, 61), -1),
    ("block", (2, 9001), 1),
    ("across", (2, 300, 24), 1),
    ("first", (40, 5), 0),
    ("split", (1, 40003), 1),
]:
    table.add(f"scan.{name}", partial(scans, shape, axis), dtypes=[F32] if name == "split" else [F32, F16])


def integer_rows(p):
    """Beyond 2^24, where f32 would round."""
    results = {}
    for dtype in (I32, I64):
        x = draw(p, 3, 1100, within=(-(2**30), 2**30), dtype=dtype)
        results |= {f"{kind}_{dtype.name}": p.reduce(kind, x, axes=[1]) for kind in ("sum", "max", "min")}
        results[f"scan_{dtype.name}"] = p.scan("sum", x, axes=[1])
    return results | {"prod": p.reduce("prod", draw(p, 4, 9, within=(2, 40)), axes=[1])}


add_exact("integer_rows", integer_rows, dtypes=[F32])


def ranks(shape, axis, counts, p):
    """Few different values, so that most have equals."""
    values = torch.randint(-40, 40, shape, generator=torch.Generator().manual_seed(1)).double()
    for value, special in {7: nan, 8: inf, 9: -inf, 10: -0.0}.items():
        values[values == value] = special
    x = p.input(of=values)
    results = {
        "argmax": p.argmax(x, axis=axis),
        "last_argmin": p.argmax(p.input(of=values.nan_to_num(3)), axis=axis, smallest=True, last=True),
        "argmin": p.argmax(x, axis=axis, smallest=True),
    }
    for number, count in enumerate(counts):
        results[f"first_{count}"] = p.argsort(x, axis=axis, descending=number % 2 == 0, count=count)
    return results


add_exact("ranks.tiny", partial(ranks, (33, 5), 1, [None, None, 1, 2]))
add_exact("ranks.middle", partial(ranks, (2, 70, 3), 1, [7, None]))
add_exact("ranks.block", partial(ranks, (2, 1500), -1, [None, 50]), dtypes=[F32])
add_exact("ranks.merged", partial(ranks, (1, 9001), 1, [50, None]), dtypes=[F32])
add_exact("ranks.split", partial(ranks, (2, 70001), 1, []), dtypes=[F16])


def integer_ranks(p):
    wide = draw(p, 3, 40, within=(-3, 3)) * p.constant(2**31 + 5, dtype=I64) + draw(p, 3, 40, within=(-2, 2))
    narrow = p.input(of=[2**31 - 1, -(2**31), 5, 2**31 - 1, -(2**31)], dtype=I32)
    results = {}
    for name, x in {"wide": wide, "narrow": narrow}.items():
        results[f"{name}_argmax"] = p.argmax(x, axis=-1, last=True)
        results[f"{name}_argmin"] = p.argmax(x, axis=-1, smallest=True)
        results[f"{name}_rising"] = p.argsort(x, axis=-1)
        results[f"{name}_falling"] = p.argsort(x, axis=-1, descending=True, count=4)
    return results


add_exact("ranks.integers", integer_ranks, dtypes=[F32])


def scatters(shape, axis, count, kinds, p):
    """A third of the updates go to one place."""
    size = shape[axis]
    places = torch.randint(-size, size, (count,), generator=torch.Generator().manual_seed(2))
    places[::3] = 1
    indices, x = p.input(of=places, dtype=I64), p.input(*shape)
    updates = p.input(*(count if each == axis % len(shape) else extent for each, extent in enumerate(shape)))
    return {kind or "last": p.scatter(x, indices, updates, axis=axis, combine=kind) for kind in kinds}


table.add("scatter.small", partial(scatters, (3, 11, 4), 1, 9, [None, "sum", "prod", "max", "min"]))
table.add("scatter.one", partial(scatters, (5, 9), -1, 1, [None, "sum"]))
add_exact("scatter.sorted", on_small_integers(partial(scatters, (9000, 8), 0, 1003, [None, "sum", "max"])))
add_exact("scatter.few_sorted", on_small_integers(partial(scatters, (2, 9000, 4), 1, 130, ["sum"])))


@table.case()
def bags(p):
    indices = p.input(of=[4, 0, 0, 6, 2, -1], dtype=I64)
    bounds = [p.input(of=each, dtype=I32) for each in ([0, 1, 3], [1, 5, 6])]
    return {kind: p.reduce_bags(kind, p.input(2, 7, 8), indices, *bounds, axis=1) for kind in ("sum", "max")}


@table.case(dtypes=[F32], accuracy=Accuracy.EXACT)
def search(p):
    values = p.input(of=[[-9, -4, 0], [3, 4, 99]], dtype=I64)
    return {
        f"of_{count}": p.search(p.input(of=[-4, 0, 0, 0, 3, 3, 8][:count], dtype=I64), values)
        for count in (1, 4, 7)
    }


@table.case(dtypes=[F32], accuracy=Accuracy.EXACT)
def bits(p):
    results = {}
    for dtype in (I32, I64):
        a, b = (draw(p, 64, within=(-(2**19), 2**19), dtype=dtype) for _ in range(2))
        counts = p.input(of=[0, 1, 5, 31, 32, 64, 70, -1] * 8, dtype=dtype)
        results |= {f"{op}_{dtype.name}": p.apply(op, a, b) for op in ("and", "or", "xor", "rem")}
        results |= {f"{op}_{dtype.name}": p.apply(op, a, counts) for op in ("shl", "shr")}
    x = p.input(of=[1, 6, -1, 1e30, -7.5, 0, -0.0, inf, nan, 1e-40, -inf])
    return results | {"rem": p.rem(x, p.constant(0.1)), "ordinal": p.ordinal(x)}


@table.case(dtypes=[F32], accuracy=Accuracy.EXACT)
def bytes_(p):
    results = {}
    for dtype, span in {U8: (0, 256), I8: (-128, 128)}.items():
        x = draw(p, 6, 400, within=span, dtype=dtype)
        ends = p.constant([span[0], span[1] - 1], dtype=dtype)
        results |= {
            f"{dtype.name}_floats": p.cast(x, F32),
            f"{dtype.name}_moved": p.pad(p.transpose(x, order=[1, 0]), low=[0, 1], high=[0, 0], value=100.0),
            f"{dtype.name}_wrapped": p.cast(draw(p, 50, within=(-999, 999)), dtype),
            f"{dtype.name}_cut": p.cast(p.cast(p.input(50, within=(span[0], span[1] - 1)), dtype), I32),
            f"{dtype.name}_constant": p.cast(ends, I64),
            f"{dtype.name}_other": p.cast(x, I8 if dtype is U8 else U8),
        }
    return results
