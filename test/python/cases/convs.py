"""Convolutions. Up to 64 output positions take the stream family, and more take the generic one."""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table

table = Table("conv", on_integers=True)


def conv(p, batch, space, weight, *, bias=True, source="weight", **clauses):
    groups, declare = clauses.get("groups", 1), getattr(p, source)
    channels, filters = weight[1] * groups, weight[0]
    if clauses.get("transposed"):
        channels, filters = filters, channels
    x = p.input(batch, *space, channels) if clauses.get("channels_last") else p.input(batch, channels, *space)
    return p.conv(x, declare(*weight), *([declare(filters)] if bias else []), **clauses)


def add(name, space, weight, **options):
    """A conv with 8 to 64 positions in each sample, at one batch size for each family."""
    for family, batch in [("stream", 1), ("generic", 9)]:
        table.add(f"{family}.{name}", partial(conv, batch=batch, space=space, weight=weight, **options))


add("1d", [16], (32, 16, 5), padding=[2])
add("1d_primes", [13], (11, 7, 3), bias=False)
add("1d_strided_dilated", [29], (6, 5, 3), stride=[2], padding=[3], dilation=[3])
add("1d_causal", [12], (8, 4, 4), padding=[3], padding_end=[0])
add("1d_padding_beyond_window", [3], (4, 3, 2), padding=[4], padding_end=[3])
add("1d_one_channel", [17], (1, 1, 7), channels_last=True)
add("1d_weights_as_inputs", [10], (9, 12, 3), padding=[1], source="input")
add("2d", [8, 8], (16, 8, 3, 3), padding=[1, 1])
add("2d_pointwise_strided", [7, 9], (10, 33, 1, 1), stride=[2, 3], channels_last=True, bias=False)
add("2d_uneven", [9, 8], (5, 3, 3, 2), stride=[2, 1], padding=[0, 2], padding_end=[1, 0], dilation=[1, 2])
add("2d_groups", [5, 6], (9, 2, 3, 3), padding=[1, 0], groups=3)
add("2d_groups_last", [5, 6], (8, 4, 2, 3), groups=2, channels_last=True, source="input")
add("2d_depthwise", [7, 7], (12, 1, 3, 3), padding=[1, 1], groups=6)
add("3d", [4, 5, 3], (6, 3, 2, 3, 1), stride=[1, 2, 1], padding=[0, 1, 1])
add("3d_last", [3, 4, 5], (4, 5, 3, 1, 2), padding=[1, 0, 0], dilation=[1, 1, 2], channels_last=True)

add_transposed = partial(add, transposed=True)
add_transposed("transposed_1d", [8], (16, 12, 4), stride=[2], padding=[1])
add_transposed("transposed_1d_gaps", [5], (3, 5, 2), stride=[4], output_padding=[3], source="input")
add_transposed(
    "transposed_1d_dilated", [7], (5, 3, 3), stride=[2], padding=[3], padding_end=[1], dilation=[2]
)
add_transposed(
    "transposed_2d_groups_last", [3, 4], (6, 2, 3, 2),
    stride=[2, 1], padding=[1, 0], output_padding=[1, 0], groups=3, channels_last=True,
)  # fmt: skip
add_transposed("transposed_3d", [2, 2, 3], (3, 4, 2, 3, 1), stride=[2, 1, 1], bias=False)

table.add("stream.one_position", lambda p: conv(p, 1, [5], (37, 19, 5)))
table.add("stream.window_beyond_input", lambda p: conv(p, 3, [2], (8, 8, 7), padding=[3]))
table.add("stream.batch_last", lambda p: conv(p, 4, [16], (24, 40, 3), padding=[1], channels_last=True))
table.add("stream.deep", lambda p: conv(p, 2, [3], (24, 1531, 3), padding=[1]))
table.add("stream.wide", lambda p: conv(p, 1, [4], (2053, 6, 3), padding=[1]))
table.add("generic.fewest_positions", lambda p: conv(p, 1, [65], (8, 8, 3), padding=[1]))
table.add("generic.stem", lambda p: conv(p, 1, [37, 37], (16, 3, 7, 7), stride=[2, 2], padding=[3, 3]))


@table.case(on_integers=False)
def constant_weights(p):
    weight = p.constant([[[1, 0, -1], [2, 0.5, 0]]])
    return {f"length_{length}": p.conv(p.input(1, 2, length), weight) for length in (9, 99)}


@table.case(on_integers=False)
def special_values_stay_in_their_windows(p):
    def spoiled(length):
        x = torch.ones(2, 5, length)
        x[0, 0, 0], x[0, 4, -1], x[1, 0, 4] = nan, inf, -inf
        return p.conv(p.input(of=x), p.weight(7, 5, 3), padding=[1])

    return {"stream": spoiled(9), "generic": spoiled(41)}
