"""Shapes of data flow that fusion, the prepare plan and the memory plan must respect."""

from cases.blocks import conv_block
from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, FLOATS, I1

table = Table("graph", dtypes=[F32])


def in_both_families(build):
    """Adds a case whose second parameter is a number of output positions."""
    table.add(build.__name__, lambda p: {"stream": build(p, 12), "generic": build(p, 70)})


@in_both_families
def prologue_leaves_padding_zero(p, length):
    return p.conv(p.exp(p.input(1, 5, length)) + 1, p.weight(7, 5, 3), padding=[1])


@in_both_families
def pad_before_conv(p, length):
    x = p.pad(p.sigmoid(p.input(1, 3, length)), low=[0, 1, 2], high=[0, 0, 1], value=2.0)
    return p.conv(p.cos(x), p.weight(6, 4, 5), padding=[1])


@in_both_families
def concats_around_conv(p, length):
    x = p.concat(p.relu(p.input(1, 5, length)), p.input(1, 8, length), axis=1)
    return p.concat(p.conv(x, p.weight(6, 13, 3), padding=[1]), x, axis=1)


@in_both_families
def slices_around_linear(p, rows):
    x = p.slice(p.input(rows + 2, 41), (rows, 20), start=[1, 40], step=[1, -2])
    y = p.linear(x, p.weight(32, 20), p.weight(32))
    return p.slice(y, (rows, 16), start=[0, 0]) * p.sigmoid(p.slice(y, (rows, 16), start=[0, 16]))


@in_both_families
def transposes_around_block(p, length):
    y = conv_block(p, p.transpose(p.input(1, length, 6), order=[0, 2, 1]), 16, groups=2)
    return p.transpose(y, order=[0, 2, 1]) + p.input(length, 16)


@in_both_families
def pixel_shuffle(p, length):
    y = p.reshape(p.conv(p.input(1, 4, length), p.weight(12, 4, 1)), (6, 2, length))
    return p.reshape(p.tanh(p.transpose(y, order=[0, 2, 1])), (6, 2 * length)) * p.weight(2 * length)


@in_both_families
def epilogue_that_broadcasts(p, rows):
    return p.linear(p.input(rows, 9), p.weight(1, 9)) * p.input(3, rows, 5)


@in_both_families
def result_meets_its_transpose(p, rows):
    y = p.linear(p.input(rows, 9), p.weight(rows, 9))
    return y - p.transpose(y, order=[1, 0])


@in_both_families
def gated_pair(p, rows):
    x = p.input(rows, 24)
    return p.silu(p.linear(x, p.weight(40, 24))) * p.linear(x, p.weight(40, 24))


@in_both_families
def computed_weights(p, rows):
    direction = p.normalize(p.weight(10, 16), axes=[1], epsilon=1e-6)
    return p.linear(
        p.input(rows, 16), direction * p.weight(10, 1) + p.matmul(p.weight(10, 2), p.weight(2, 16))
    )


@table.case(dtypes=FLOATS)
def elementwise_diamond(p):
    x = p.tanh(p.input(5, 33))
    return p.select(p.compare("gt", p.input(33), p.constant(0)), p.exp(x) * x, p.sin(x) + x)


@table.case()
def ladder_of_diamonds(p):
    """Inlining every use would take 2^24 copies."""
    x = p.input(65)
    for _ in range(24):
        x = p.max(x, p.neg(x) * 0.5)
    return x


@table.case()
def norm_written_out(p):
    x = p.input(6, 50)
    centered = x - p.reduce("mean", x, axes=[1], keep_dims=True)
    return centered * p.rsqrt(p.reduce("mean", centered * centered, axes=[1], keep_dims=True) + 1e-5)


@table.case()
def views_around_row_ops(p):
    x = p.concat(p.transpose(p.input(9, 4), order=[1, 0]), p.input(4, 30), axis=1)
    shares = p.softmax(p.pad(x, low=[0, 1], high=[1, 0], value=1.0), axes=[1])
    return {"turned": p.transpose(shares, order=[1, 0]), "sums": p.reduce("sum", shares, axes=[0])}


@table.case(accuracy=Accuracy.EXACT)
def casts_around_linear(p):
    """Small integers, whose sums need more bits than f16 has."""
    x, weight = (p.round(declare(8, 64, within=(0, 20))) for declare in (p.input, p.weight))
    y = p.linear(x, weight)
    return {"rounded": p.cast(p.cast(y, F16), F32) + 1, "condition": p.cast(p.relu(y - 6400), I1)}


@table.case()
def intermediates_as_outputs(p):
    y = p.conv(p.input(1, 8, 6), p.weight(16, 8, 3), padding=[1])
    normed = p.group_norm(y, groups=4)
    return {"conv": y, "norm": normed, "mish": p.mish(normed), "flat": p.reshape(y, (96,))}


@table.case(dtypes=[F32, F16])
def outputs_that_need_no_work(p):
    x, weight = p.input(3, 5), p.weight(7)
    y = p.exp(x)
    return {
        "input": x,
        "weight": weight,
        "from_weight": p.exp(weight),
        "constant": p.constant([1, 2, 3]),
        "splat": p.constant(4, splat=(5, 9)),
        "once": y,
        "twice": y,
    }


@table.case()
def unused_values(p):
    p.input(4)
    p.linear(p.input(2, 3), p.weight(4, 3))
    return p.neg(p.input(5))


table.add("no_inputs", lambda p: p.softmax(p.matmul(p.weight(4, 6), p.weight(6, 5)), axes=[1]))


@table.case()
def weight_used_three_ways(p):
    x, weight = p.input(4, 16), p.weight(16, 16)
    return {"linear": p.linear(x, weight), "matmul": p.matmul(x, weight), "scaled": weight * p.input(16)}


@table.case(accuracy=Accuracy.NETWORK)
def parallel_branches(p):
    """Branches of different depths run side by side while their buffers are reused."""
    x = conv_block(p, p.input(1, 8, 8), 16, groups=2)
    branches = [x]
    for depth in (1, 2, 3):
        y = x
        for _ in range(depth):
            y = conv_block(p, y, 16, groups=2)
        branches.append(y)
    return p.conv(p.concat(*branches, axis=1), p.weight(4, 64, 1))


@table.case(accuracy=Accuracy.NETWORK)
def long_chain(p):
    """The first layer's result must outlive the buffers that the others take turns with."""
    first = y = p.linear(p.input(3, 48), p.weight(48, 48))
    for _ in range(10):
        y = p.tanh(p.linear(y, p.weight(48, 48), p.weight(48)))
    return y + first
