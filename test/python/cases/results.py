"""Kernels with several results: products that merge, and readers that join the kernel before them."""

from functools import partial

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32

table = Table("results", dtypes=[F32, F16])


def in_both_families(build):
    """Adds two cases, whose first parameter is a number of positions."""
    for family, rows in [("stream", 3), ("tiled", 70)]:
        table.add(f"{family}.{build.__name__}", partial(build, rows))


def linears(p, x, *widths):
    return [p.linear(x, p.weight(width, x.shape[-1]), p.weight(width)) for width in widths]


@in_both_families
def three_linears(rows, p):
    return dict(zip("qkv", linears(p, p.input(rows, 40), 32, 7, 17), strict=True))


@in_both_families
def linears_with_readers(rows, p):
    x = p.input(rows, 16)
    gate, value, residual, turned, normed = linears(p, x, 24, 24, 16, 12, 9)
    return {
        "gated": p.silu(gate) * value,
        "residual": residual + x,
        "heads": p.transpose(p.reshape(turned, (rows, 3, 4)), order=[1, 0, 2]),
        "normed": p.layer_norm(normed),
        "normed_input": normed,
    }


@in_both_families
def value_and_activations(rows, p):
    [y] = linears(p, p.input(rows, 24), 40)
    return {"y": y, "relu": p.relu(y), "turned": p.transpose(p.tanh(y), order=[1, 0]), "half": p.cast(y, F16)}


@in_both_families
def overlapping_slices(rows, p):
    [y] = linears(p, p.input(rows, 24), 40)
    return {
        "left": p.slice(y, (rows, 25), start=[0, 0]),
        "inner": p.slice(y, (rows - 1, 22), start=[1, 15]) * p.input(22),
        "flat": p.slice(p.reshape(y, (rows * 40,)), (50,), start=[33]),
        "strided": p.slice(y, (rows, 13), start=[0, 1], step=[1, 3]),
    }


@in_both_families
def slices_of_extent_one(rows, p):
    """Each element that a thread holds has the same index in such a slice, but only one belongs there."""
    x = p.input(rows, 16)
    policy, value = linears(p, x, 16, 1)
    turned = p.transpose(p.tanh(policy), order=[1, 0])
    return {
        "policy": policy,
        "value": value,
        "line": p.slice(turned, (1, rows - 1), start=[7, 1]),
        "share": p.slice(p.softmax(p.input(rows, 300), axes=[1]), (rows, 1), start=[0, 7]),
    }


@table.case()
def after_row_ops(p):
    x = p.input(5, 300)
    shares, sums = p.softmax(x, axes=[1]), p.reduce("sum", x, axes=[0])
    normed = p.group_norm(p.conv(p.input(1, 8, 6), p.weight(64, 8, 3)), groups=2)
    return {
        "shares": shares,
        "some_shares": p.slice(shares, (2, 101), start=[3, 7]),
        "sums": sums,
        "some_sums": p.abs(p.slice(sums, (9,), start=[290])),
        "normed": normed,
        "activated": p.mish(normed),
    }


@table.case()
def depthwise(p):
    y = p.conv(p.input(2, 8, 8, 16), p.weight(16, 1, 3, 3), padding=[1, 1], groups=16, channels_last=True)
    return {"y": y, "cropped": p.relu(p.slice(y, (2, 6, 5, 9), start=[0, 1, 2, 3]))}


@table.case(accuracy=Accuracy.NETWORK)
def linears_are_carried(p):
    weights = [p.weight(16, 16) for _ in range(3)]

    def body(_, x, y, z):
        a, b, c = (p.linear(x, weight) for weight in weights)
        return p.tanh(a + z), b, p.sigmoid(c) * y

    return dict(zip("xyz", p.loop(3, body, *linears(p, p.input(2, 8), 16, 16, 16)), strict=True))
