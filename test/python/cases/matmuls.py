"""Matrix products. They are named after the kernels that they are meant for, as the convolutions are."""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table, on_small_integers
from harness.accuracy import Accuracy

table = Table("matmul", on_integers=True)


def transposes(rows, p):
    a, a_turned = p.input(rows, 23), p.input(23, rows)
    return {
        "none": p.matmul(a, p.weight(23, 17)),
        "lhs": p.matmul(a_turned, p.input(23, 17), transpose_lhs=True),
        "rhs": p.matmul(a, p.input(17, 23), transpose_rhs=True),
        "both": p.matmul(a_turned, p.weight(17, 23), transpose_lhs=True, transpose_rhs=True),
    }


def batches(rows, p):
    return {
        "paired": p.matmul(p.input(3, rows, 16), p.input(3, 16, 8)),
        "shared_rhs": p.matmul(p.input(3, rows, 9), p.weight(9, 5)),
        "crossed": p.matmul(p.input(2, 1, rows, 7), p.input(3, 7, 6)),
    }


def weight_on_the_left(rows, p):
    return p.matmul(p.weight(rows, 31), p.input(2, 31, 5))


def thin(rows, p):
    return {
        "outer_product": p.matmul(p.input(rows, 1), p.input(1, 19)),
        "one_column": p.matmul(p.input(rows, 130), p.weight(130, 1)),
    }


def linear(rows, p):
    return {
        "weights": p.linear(p.input(rows, 64), p.weight(48, 64), p.weight(48)),
        "inputs": p.linear(p.input(rows, 2, 13), p.input(11, 13), p.input(11)),
        "no_bias": p.linear(p.input(rows, 5), p.weight(3, 5)),
    }


def contract(rows, p):
    a, b = p.input(rows, 12), p.weight(5, 4, 3)
    return {
        "two_sums": p.contract(
            a, lambda m, _n, c, t: (m, c * 3 + t), b, lambda _m, n, c, t: (n, c, t), (rows, 5), over=[4, 3]
        ),
        "reads_outside": p.contract(
            a, lambda m, n, k: (m + k - 1, n), b, lambda _m, n, k: (n - 2, k, 1), (rows, 9), over=[6]
        ),
    }


for build in (transposes, batches, weight_on_the_left, thin, linear, contract):
    table.add(f"stream.{build.__name__}", partial(build, 7))
    table.add(f"generic.{build.__name__}", partial(build, 67))

table.add("stream.vector", lambda p: p.linear(p.input(1284), p.weight(512, 1284), p.weight(512)))
table.add("stream.few_rows", lambda p: p.linear(p.input(3, 200), p.weight(72, 200)))
table.add("stream.narrow", lambda p: p.linear(p.input(64, 200), p.weight(7, 200)))
table.add("stream.deep", lambda p: p.linear(p.input(2, 20011), p.weight(5, 20011)))
table.add("generic.deep", lambda p: p.linear(p.input(65, 9001), p.weight(3, 9001)))
table.add("stream.one_element", lambda p: p.matmul(p.input(1, 1), p.input(1, 1)))
table.add("generic.square", lambda p: p.matmul(p.input(128, 128), p.input(128, 128)))


def product(p, m, n, k, *, lhs=False, rhs=False, batches=((), ()), sources=("input", "input")):
    a = getattr(p, sources[0])(*batches[0], *((k, m) if lhs else (m, k)))
    b = getattr(p, sources[1])(*batches[1], *((n, k) if rhs else (k, n)))
    return p.matmul(a, b, transpose_lhs=lhs, transpose_rhs=rhs)


def each_transposition(sizes, p, **options):
    turns = {"none": (False, False), "lhs": (True, False), "rhs": (False, True), "both": (True, True)}
    return {name: product(p, *sizes, lhs=lhs, rhs=rhs, **options) for name, (lhs, rhs) in turns.items()}


# Rows of a multiple of 16 bytes can be copied by the TMA. Threads gather the others.
for name, sizes in {
    "smallest": (65, 17, 8),
    "whole_tiles": (128, 64, 64),
    "ragged": (136, 72, 88),
    "half_aligned": (68, 20, 36),
    "primes": (131, 37, 43),
    "many_rows": (1032, 24, 24),
    "many_columns": (40, 776, 16),
    "long_depth": (72, 24, 2056),
    "long_odd_depth": (65, 19, 3001),
}.items():
    table.add(f"tiled.{name}", partial(each_transposition, sizes))

table.add("tiled.rhs_is_weight", partial(each_transposition, (72, 40, 50), sources=("input", "weight")))
table.add("tiled.lhs_is_weight", partial(each_transposition, (72, 40, 56), sources=("weight", "input")))
table.add("tiled.batched", partial(each_transposition, (40, 24, 40), batches=((3,), (3,))))
table.add("tiled.large", lambda p: product(p, 264, 264, 72))


def broadcast_batches(sizes, p):
    return {
        "shared_lhs": product(p, *sizes, batches=((), (3,))),
        "shared_rhs": product(p, *sizes, batches=((3,), (1,))),
        "shared_weight": product(p, *sizes, batches=((2, 3), ()), sources=("input", "weight")),
        "batched_weight": product(p, *sizes, batches=((2, 3), (3,)), sources=("input", "weight")),
        "crossed": product(p, *sizes, batches=((2, 1), (3,)), rhs=True),
        "many_dimensions": product(p, *sizes, batches=((2, 1, 2, 1), (2, 1, 2))),
    }


table.add("tiled.broadcast", partial(broadcast_batches, (40, 16, 24)))
table.add("tiled.broadcast_primes", partial(broadcast_batches, (29, 11, 13)))


@table.case()
def own_precision(p):
    x, w = p.input(40, 24), p.input(24, 16)
    return {word: p.matmul(x, w, precision=word) for word in ("tf32", "f32", "strict")}


@table.case()
def operands_are_views(p):
    x, heads = p.input(80, 64), p.input(48, 3, 16)
    return {
        "aligned_slice": p.matmul(p.slice(x, (72, 24), start=[8, 16]), p.weight(24, 16)),
        "odd_slice": p.matmul(p.slice(x, (70, 24), start=[1, 3]), p.weight(24, 16)),
        "stepped": p.matmul(p.slice(x, (40, 32), start=[0, 0], step=[2, 2]), p.weight(32, 16)),
        "heads": p.matmul(p.transpose(heads, order=[1, 0, 2]), p.transpose(heads, order=[1, 2, 0])),
    }


@table.case(on_integers=False, accuracy=Accuracy.EXACT)
@on_small_integers
def integers_are_exact_in_every_type(p):
    return each_transposition((72, 24, 136), p) | {"long_depth": product(p, 24, 24, 4104)}


@table.case(on_integers=False)
def special_values_stay_in_their_rows_and_columns(p):
    def spoiled(m, n, k):
        a, b = torch.ones(3, m, k), torch.ones(3, k, n)
        a[1, 0, 0], a[1, -1, -1], b[1, 0, 0], b[2, -1, -1] = nan, inf, -inf, nan
        return p.matmul(p.input(of=a), p.input(of=b))

    return {"aligned": spoiled(40, 24, 40), "odd": spoiled(29, 19, 13), "long_depth": spoiled(24, 24, 2056)}


@table.case()
def operand_used_twice(p):
    x = p.input(12, 12)
    return p.matmul(x, x, transpose_rhs=True)


@table.case()
def contract_to_rank_0(p):
    x = p.input(300)
    return p.contract(x, lambda k: (k,), x, lambda k: (k,), (), over=[300])


@table.case(on_integers=False, accuracy=Accuracy.EXACT)
def sums_are_f32(p):
    """A 16-bit sum of ones stops growing at 2048 or sooner."""
    weight = p.weight(of=torch.ones(3, 4096))
    return {f"rows_{rows}": p.linear(p.input(of=torch.ones(rows, 4096)), weight) for rows in (1, 65)}


@table.case()
def unusual_maps(p):
    """Contractions with no channels, and with nothing to sum over."""
    x, taps = p.input(4, 96), p.weight(16)
    return {
        "filter": p.contract(x, lambda b, m, k: (b, m + k), taps, lambda _b, _m, k: (k,), (4, 80), over=[16]),
        "outer": p.contract(x, lambda m, n: (0, m + n), taps, lambda _m, n: (n,), (80, 16), over=[]),
    }
