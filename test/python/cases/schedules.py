"""Kernels under schedules that the cost model would choose only for larger ones.

Convolutions are written as contractions, whose weights have their channels last, as the passes leave them.
"""

from functools import partial

from cases.table import Table
from harness.dtypes import BF16, F16

# Strict precision refuses f32 on the tensor cores, so that runs among the TF32 cases only.
table = Table("schedule", dtypes=[F16, BF16])

# The shapes of the input, the weights and the result; the indices of the input and the weights; the sum.
CONVS = {
    "1d_causal": (
        (3, 50, 32), (24, 5, 32), (3, 50, 24),
        lambda n, x, _f, t, c: (n, x + t - 4, c), lambda _n, _x, f, t, c: (f, t, c), [5, 32],
    ),
    "3x3_last": (
        (2, 9, 10, 32), (24, 3, 3, 32), (2, 9, 10, 24),
        lambda n, y, x, _f, s, t, c: (n, y + s - 1, x + t - 1, c),
        lambda _n, _y, _x, f, s, t, c: (f, s, t, c), [3, 3, 32],
    ),
    "3x3": (
        (2, 24, 9, 10), (19, 3, 3, 24), (2, 19, 9, 10),
        lambda n, _f, y, x, s, t, c: (n, c, y + s - 1, x + t - 1),
        lambda _n, f, _y, _x, s, t, c: (f, s, t, c), [3, 3, 24],
    ),
    "dilated_uneven": (
        (2, 11, 8, 16), (16, 2, 3, 16), (2, 10, 7, 16),
        lambda n, y, x, _f, s, t, c: (n, y + s * 3, x + t * 2 - 2, c),
        lambda _n, _y, _x, f, s, t, c: (f, s, t, c), [2, 3, 16],
    ),
    "groups": (
        (2, 7, 7, 96), (6, 16, 3, 3, 16), (2, 7, 7, 6, 16),
        lambda n, y, x, g, _f, s, t, c: (n, y + s - 1, x + t - 1, g * 16 + c),
        lambda _n, _y, _x, g, f, s, t, c: (g, f, s, t, c), [3, 3, 16],
    ),
    "3d": (
        (1, 4, 5, 6, 16), (8, 2, 2, 3, 16), (1, 4, 4, 6, 8),
        lambda n, z, y, x, _f, r, s, t, c: (n, z + r - 1, y + s, x + t - 1, c),
        lambda _n, _z, _y, _x, f, r, s, t, c: (f, r, s, t, c), [2, 2, 3, 16],
    ),
    "depthwise_last": (
        (2, 8, 6, 12), (3, 3, 12), (2, 8, 6, 12),
        lambda n, y, x, c, _k, s, t: (n, y + s - 1, x + t - 1, c),
        lambda _n, _y, _x, c, _k, s, t: (s, t, c), [1, 3, 3],
    ),
    "depthwise_strided": (
        (2, 4, 14, 12), (4, 5, 5), (2, 4, 7, 6),
        lambda n, c, y, x, _k, s, t: (n, c, y * 2 + s - 2, x * 2 + t - 2),
        lambda _n, c, _y, _x, _k, s, t: (c, s, t), [1, 5, 5],
    ),
}  # fmt: skip


def conv(name, schedule, p, prologue=False):
    images, weights, result, image_index, weight_index, over = CONVS[name]

    def body(x, weight, residual):
        x = p.relu(p.neg(x)) if prologue else x  # which only threads can gather
        return p.contract(x, image_index, weight, weight_index, result, over=over) + residual

    return p.fusion(schedule, body, p.input(*images), p.weight(*weights), p.input(*result))


def slide(name, conv_name, options, rows=64, columns=16, **keywords):
    tile = f"rows = {rows}, columns = {columns}, depth = 16, stages = 2, consumers = 1"
    schedule = f"#tile.gemm<{tile}, {options}, slide = true>"
    table.add(f"slide.{name}", partial(conv, conv_name, schedule, **keywords))


def lines(name, conv_name, options):
    table.add(f"lines.{name}", partial(conv, conv_name, f"#tile.direct<threads = 32, {options}>"))


for each in ("1d_causal", "3x3_last", "dilated_uneven", "3d"):
    slide(f"{each}_copied", each, "drain = direct")
    slide(f"{each}_gathered", each, "drain = staged, producers = 1", prologue=True)
slide("early_weights_by_turns", "3x3_last", "drain = direct, producers = 2", prologue=True)
slide("3x3", "3x3", "drain = staged, producers = 2")
slide("groups_copied", "groups", "drain = staged", columns=32)
slide("groups_gathered", "groups", "drain = direct, producers = 1", prologue=True)
slide("two_boxes", "3x3_last", "drain = direct", rows=256)
slide("one_block", "3x3_last", "drain = direct, limit = 1")
slide("split", "3x3_last", "drain = direct, split = 2")
slide("multicast", "3x3_last", "drain = direct, multicast = 2")

lines("depthwise_last", "depthwise_last", "channels = 4, positions = 2, lines = 4")
lines("depthwise_strided", "depthwise_strided", "channels = 1, positions = 3, lines = 7")
lines("across_images", "3x3", "channels = 1, positions = 2, lines = 2")


def scaled_product(p, schedule, columns, stored):
    def body(x, weight, gain, shift):
        sums = p.contract(
            x, lambda m, _n, k: (m, k), weight, lambda _m, n, k: (n, k), (72, columns), over=[32]
        )
        return p.relu(sums * gain + shift)

    vector = p.weight if stored else p.input
    return p.fusion(schedule, body, p.input(72, 32), p.weight(columns, 32), vector(columns), vector(columns))


def column_values(name, drain, columns, stored=True):
    """Three blocks go through tiles of different columns, and not all through as many."""
    tile = "rows = 128, columns = 32, depth = 32, stages = 2, consumers = 2, limit = 3"
    schedule = f"#tile.gemm<{tile}, drain = {drain}>"
    table.add(
        f"column_values.{name}", partial(scaled_product, schedule=schedule, columns=columns, stored=stored)
    )


column_values("preloaded", "bulk", 200)
column_values("preloaded_inputs", "staged", 200, stored=False)
column_values("in_turns", "direct", 3112)


def stream(p, schedule, depth, stored=True):
    def body(x, weight):
        return p.contract(
            x, lambda n, _f, i, c, t: (n, c, i + t - 1), weight, lambda _n, f, _i, c, t: (f, c, t),
            (1, 24, 4), over=[depth, 3],
        )  # fmt: skip

    weight = (p.weight if stored else p.input)(24, depth, 3)
    return p.fusion(schedule, body, p.input(1, depth, 4), weight)


def stashed(name, options, depth, **keywords):
    schedule = f"#tile.stream<channels = 8, positions = 4, lanes = 32, exchange = none, {options}>"
    table.add(f"stashed.{name}", partial(stream, schedule=schedule, depth=depth, **keywords))


stashed("one_chunk", "groups = 1, unroll = 1, stashed = 3", 128)
stashed("many_chunks", "groups = 1, unroll = 2, stashed = 1", 288)
stashed("ragged_depth_and_channels", "groups = 2, unroll = 1, stashed = 2", 101)
stashed("weights_are_inputs", "groups = 1, unroll = 2, stashed = 2", 128, stored=False)


@table.case()
def several_rows(p):
    def reduce(kind, x, axes, options):
        schedule = f"#tile.rows<threads = 64, {options}>"
        return p.fusion(schedule, lambda x: p.tanh(p.reduce(kind, x, axes=axes)), x)

    x = p.input(5, 9, 24)
    return {
        "alone": reduce("max", x, [1], "lanes = 1, vector = 1, across = true, rows = 8"),
        "spread_lanes": reduce(
            "mean", p.input(70, 40), [0], "lanes = 4, vector = 1, across = true, rows = 4"
        ),
        "adjacent_lanes": reduce("mean", p.input(6, 200), [1], "lanes = 64, vector = 2, rows = 2"),
    }
