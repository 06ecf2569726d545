"""The norms as frameworks describe them."""

import torch

from cases.table import Table
from harness.dtypes import BF16, F16, F32

table = Table("norm")


def affine(p, *shape, **options):
    """The clauses of a norm with learnt parameters."""
    return {"scale": p.weight(*shape, within=(0.5, 1.5), **options), "shift": p.weight(*shape, **options)}


def statistics(p, channels):
    return {"mean": p.weight(channels), "variance": p.weight(channels, within=(0.5, 2))}


@table.case()
def batch(p):
    given = {"mean": p.input(5), "variance": p.input(5, within=(0, 0.1)), "shift": p.input(5)}
    return {
        "2d": p.batch_norm(p.input(2, 5, 7, 3), **statistics(p, 5), **affine(p, 5)),
        "last": p.batch_norm(p.input(2, 3, 4, 2, 8), **statistics(p, 8), channels_last=True),
        "no_space": p.batch_norm(p.input(9, 5), **statistics(p, 5), scale=p.weight(5)),
        "inputs": p.batch_norm(p.input(1, 5, 11), **given, epsilon=0.01),
    }


@table.case()
def group(p):
    return {
        "1d": p.group_norm(p.input(2, 24, 7), groups=8, **affine(p, 24)),
        "2d_last": p.group_norm(p.input(3, 5, 4, 6), groups=2, **affine(p, 6), channels_last=True),
        "3d_one_group": p.group_norm(p.input(2, 3, 4, 5, 3), groups=1, epsilon=0.5),
        "no_space": p.group_norm(p.input(5, 15), groups=3, shift=p.input(15)),
    }


@table.case()
def instance(p):
    return {
        "1d": p.instance_norm(p.input(2, 3, 37), **affine(p, 3)),
        "2d_last": p.instance_norm(p.input(2, 9, 7, 4), scale=p.input(4), channels_last=True),
        "3d": p.instance_norm(p.input(1, 2, 3, 4, 5), epsilon=0.1),
    }


def trailing(op, p):
    return {
        "last_axis": p.apply(op, p.input(2, 5, 96), **affine(p, 96)),
        "two_axes": p.apply(op, p.input(3, 5, 7), **affine(p, 5, 7), axis=1),
        "every_axis": p.apply(op, p.input(4, 9), axis=-2, epsilon=0.1),
        "vector": p.apply(op, p.input(257), shift=p.input(257), epsilon=0.0),
    }


table.add("layer", lambda p: trailing("layer_norm", p))
table.add("rms", lambda p: trailing("rms_norm", p))
table.add("group_of_a_large_image", lambda p: p.group_norm(p.input(1, 8, 96, 96), groups=2, **affine(p, 8)))


@table.case(dtypes=[F16, BF16])
def f32_parameters(p):
    f32_statistics = {"mean": p.weight(8, dtype=F32), "variance": p.weight(8, within=(1, 2), dtype=F32)}
    x = p.input(3, 8, 8)
    return {
        "batch": p.batch_norm(x, **f32_statistics, **affine(p, 8, dtype=F32)),
        "group": p.group_norm(x, groups=2, **affine(p, 8, dtype=F32)),
        "layer": p.layer_norm(x, **affine(p, 8, dtype=F32)),
    }


@table.case()
def statistics_are_f32(p):
    """The squares overflow f16."""
    x = p.input(4, 512, within=(-3000, 5000))
    return {"layer": p.layer_norm(x), "rms": p.rms_norm(x)}


@table.case()
def no_variance(p):
    return {
        "constant_row": p.layer_norm(p.input(of=torch.full((3, 32), 2.0)), **affine(p, 32)),
        "zeros": p.rms_norm(p.input(of=torch.zeros(3, 32))),
    }
