"""Reductions, softmax and the general norm, along each of the row kernels' paths."""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table
from harness.dtypes import F32

table = Table("row")

PATHS = {  # rows, length
    "tiny": (301, 3),
    "warp": (37, 61),
    "block": (5, 1531),
    "beyond_registers": (40, 16411),
    "split": (2, 262147),
}


def reductions(shape, p):
    # Each range shows a kernel that fills its idle lanes with zero.
    ranges = {"sum": (-0.1, 0.2), "mean": (1, 2), "max": (-9, -1), "min": (1, 9)}
    results = {kind: p.reduce(kind, p.input(*shape, within=span), axes=[-1]) for kind, span in ranges.items()}
    factors = torch.full(shape, -1.0)  # a factor that is dropped or taken twice flips the sign
    factors[:, 0], factors[:, -1] = torch.arange(1, shape[0] + 1), 0.75
    return results | {"prod": p.reduce("prod", p.input(of=factors), axes=[-1])}


def normalizers(shape, p):
    x = p.input(*shape, within=(-3, 5))
    peaked = p.input(*shape) * 4  # the shares of a long, flat row would underflow f16
    return {
        "softmax": p.softmax(peaked, axes=[-1]),
        "log_softmax": p.softmax(x, axes=[-1], log=True),
        "centered": p.normalize(x, axes=[-1], epsilon=1e-5, centered=True),
        "uncentered": p.normalize(x, axes=[-1], epsilon=0.25),
    }


def special_values(shape, p):
    """A NaN spoils its own row only, and a masked stretch of a row counts for nothing."""
    values = torch.linspace(-2, 3, shape[1]).repeat(shape[0], 1)
    values[0, -1] = nan
    masked = values.clone()
    masked[1, : shape[1] * 2 // 3] = -inf
    x = p.input(of=masked)
    return {
        "max": p.reduce("max", x, axes=[1]),
        "min": p.reduce("min", x, axes=[1]),
        "softmax": p.softmax(x, axes=[1]),
        "normalize": p.normalize(p.input(of=values), axes=[1], epsilon=1e-5, centered=True),
    }


for path, shape in PATHS.items():
    table.add(f"{path}.reductions", partial(reductions, shape))
    table.add(f"{path}.normalizers", partial(normalizers, shape))
    table.add(f"{path}.special_values", partial(special_values, shape), dtypes=[F32])


def along(axes, shape, p):
    x = p.input(*shape, within=(-1, 3))
    return {
        "mean": p.reduce("mean", x, axes=axes),
        "statistics": p.norm_statistics(x, axes=axes),
        "max_kept": p.reduce("max", x, axes=axes, keep_dims=True),
        "softmax": p.softmax(x, axes=axes),
        "normalize": p.normalize(x, axes=axes, epsilon=1e-5, centered=True),
    }


table.add("axes.first", partial(along, [0], (131, 45)))
table.add("axes.middle", partial(along, [-2], (3, 17, 8)))
table.add("axes.apart", partial(along, [2, 0], (5, 3, 7, 2)))
table.add("axes.all", partial(along, [0, 1, 2], (3, 5, 7)))
table.add("axes.of_size_1", partial(along, [1], (9, 1, 4)))
table.add("axes.long_columns", partial(along, [0], (40009, 3)), dtypes=[F32])
table.add("prod_of_fractions", lambda p: p.reduce("prod", p.input(7, 3, 5, within=(0.5, 1.6)), axes=[1, 2]))


@table.case()
def softmax_extremes(p):
    x = p.input(
        of=[[1000, 1004, 992], [-1000, -1004, -992], [-inf, 0, -inf], [-inf, -inf, -inf], [1, inf, 2]]
    )
    return {
        "softmax": p.softmax(x, axes=[1]),
        "log_softmax": p.softmax(x, axes=[1], log=True),
        "safe": p.softmax(x, axes=[1], safe=True),
    }
