"""Matrix products. Up to 64 rows take the stream family, and more take the generic one."""

from functools import partial

import torch

from cases.table import Table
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
table.add("stream.most_rows", lambda p: p.linear(p.input(64, 200), p.weight(72, 200)))
table.add("stream.deep", lambda p: p.linear(p.input(2, 20011), p.weight(5, 20011)))
table.add("generic.deep", lambda p: p.linear(p.input(65, 9001), p.weight(3, 9001)))
table.add("stream.one_element", lambda p: p.matmul(p.input(1, 1), p.input(1, 1)))
table.add("generic.square", lambda p: p.matmul(p.input(128, 128), p.input(128, 128)))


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
