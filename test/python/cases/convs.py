"""Convolutions.

A case's name starts with the kernels that it is meant for: `stream` has few output positions, `generic` has
more, and `tiled` is sure to have the channels and the depth to fill the tensor cores as well.
"""

from functools import partial
from math import inf, nan

import torch

from cases.table import Table, on_small_integers
from harness.accuracy import Accuracy

table = Table("conv", on_integers=True)


def conv(p, batch, space, weight, *, bias=True, source="weight", **clauses):
    groups, declare = clauses.get("groups", 1), getattr(p, source)
    channels, filters = weight[1] * groups, weight[0]
    if clauses.get("transposed"):
        channels, filters = filters, channels
    x = p.input(batch, *space, channels) if clauses.get("channels_last") else p.input(batch, channels, *space)
    return p.conv(x, declare(*weight), *([declare(filters)] if bias else []), **clauses)


def add_case(name, batch, space, weight, **options):
    table.add(name, partial(conv, batch=batch, space=space, weight=weight, **options))


def add(name, space, weight, **options):
    """A conv with 8 to 64 positions in each sample, at one batch size for each family."""
    for family, batch in [("stream", 1), ("generic", 9)]:
        add_case(f"{family}.{name}", batch, space, weight, **options)


def add_both_layouts(name, batch, space, weight, **options):
    add_case(name, batch, space, weight, **options)
    add_case(f"{name}_last", batch, space, weight, channels_last=True, **options)


add("1d", [16], (32, 16, 5), padding=[2])
add("1d_primes", [13], (11, 7, 3), bias=False)
add("1d_strided_dilated", [29], (6, 5, 3), stride=[2], padding=[3], dilation=[3])
add("1d_causal", [12], (8, 4, 4), padding=[3], padding_end=[0])
add("1d_padding_beyond_window", [3], (4, 3, 2), padding=[4], padding_end=[3])
add("1d_one_channel", [17], (1, 1, 7), channels_last=True)
add("1d_weights_as_inputs", [10], (9, 12, 3), padding=[1], source="input")
add("2d", [4, 5], (16, 8, 3, 3), padding=[1, 1])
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
table.add("stream.batch_last", lambda p: conv(p, 4, [5], (24, 40, 3), padding=[1], channels_last=True))
table.add("stream.deep", lambda p: conv(p, 2, [3], (24, 1531, 3), padding=[1]))
table.add("stream.wide", lambda p: conv(p, 1, [4], (2053, 6, 3), padding=[1]))
table.add("generic.fewest_positions", lambda p: conv(p, 1, [65], (7, 8, 3), padding=[1]))
table.add("generic.stem", lambda p: conv(p, 1, [37, 37], (16, 3, 7, 7), stride=[2, 2], padding=[3, 3]))

# Channels last, with a multiple of 16 bytes in each pixel, can be copied by the TMA. Threads gather the rest.
for name, batch, space, weight, options in [
    ("smallest", 1, [24], (8, 8, 1), {}),
    ("whole_tiles", 2, [8, 16], (64, 64, 1, 1), {"bias": False}),
    ("pointwise_ragged", 3, [7, 7], (72, 40, 1, 1), {}),
    ("pointwise_strided", 3, [13, 14], (24, 72, 1, 1), {"stride": [2, 2]}),
    ("pointwise_padded", 2, [6, 7], (16, 16, 1, 1), {"padding": [1, 2]}),
    ("many_rows", 5, [23, 21], (16, 8, 3, 3), {"padding": [1, 1]}),
    ("many_columns", 1, [9, 9], (520, 16, 1, 1), {}),
    ("long_depth", 3, [5, 5], (24, 520, 3, 3), {"padding": [1, 1]}),
    ("3x3", 2, [10, 9], (40, 64, 3, 3), {"padding": [1, 1]}),
    ("3x3_unpadded", 3, [9, 9], (32, 24, 3, 3), {}),
    ("3x3_strided", 2, [15, 16], (16, 32, 3, 3), {"stride": [2, 2], "padding": [1, 1]}),
    ("dilated", 2, [11, 12], (16, 16, 3, 3), {"padding": [2, 3], "dilation": [2, 3]}),
    ("uneven", 2, [13, 9], (16, 16, 2, 4), {"stride": [3, 1], "padding": [0, 3], "padding_end": [2, 0]}),
    ("padding_beyond_window", 2, [4, 4], (8, 8, 2, 2), {"padding": [3, 0], "padding_end": [2, 4]}),
    ("odd_channels", 3, [7, 6], (19, 13, 3, 3), {"padding": [1, 1]}),
    ("half_aligned_channels", 2, [7, 7], (12, 20, 3, 3), {"padding": [1, 1]}),
    ("one_channel", 2, [12, 12], (8, 1, 5, 5), {}),
    ("stem", 2, [32, 32], (64, 3, 7, 7), {"stride": [2, 2], "padding": [3, 3]}),
    ("stem_unpadded", 2, [23, 25], (24, 3, 7, 7), {"stride": [2, 2]}),
    ("patches", 2, [24, 24], (40, 3, 4, 4), {"stride": [4, 4]}),
    ("weights_as_inputs", 2, [8, 7], (24, 16, 3, 3), {"padding": [1, 1], "source": "input"}),
    ("pointwise_weights_as_inputs", 2, [8, 7], (24, 40, 1, 1), {"source": "input"}),
    ("1d", 3, [50], (24, 32, 5), {"padding": [4], "padding_end": [0]}),
    ("1d_long_stride", 2, [400], (16, 8, 3), {"stride": [9]}),
    ("1d_far_dilation", 1, [300], (8, 16, 3), {"padding": [260], "dilation": [260]}),
    ("3d", 2, [5, 6, 7], (16, 16, 3, 2, 3), {"stride": [1, 2, 1], "padding": [1, 0, 1]}),
    ("3d_far_dilation", 1, [3, 3, 40], (8, 8, 1, 2, 2), {"padding": [0, 0, 17], "dilation": [1, 1, 33]}),
    ("groups_of_8", 2, [7, 7], (32, 8, 3, 3), {"padding": [1, 1], "groups": 4}),
    ("groups_of_16", 2, [11, 11], (48, 16, 3, 3), {"stride": [2, 2], "padding": [1, 1], "groups": 3}),
    ("many_groups_of_16", 2, [6, 9], (192, 16, 3, 2), {"padding": [1, 0], "groups": 8}),
    ("groups_of_24", 2, [6, 7], (48, 24, 1, 1), {"groups": 2, "source": "input"}),
    ("odd_groups", 2, [6, 7], (27, 5, 3, 3), {"padding": [1, 1], "groups": 3}),
    ("transposed", 2, [5, 6], (16, 24, 4, 4), {"stride": [2, 2], "padding": [1, 1], "transposed": True}),
    ("transposed_unstrided", 2, [6, 6], (16, 8, 3, 3), {"dilation": [2, 1], "transposed": True}),
    (
        "transposed_groups", 2, [19], (32, 8, 3),
        {"stride": [3], "output_padding": [2], "groups": 2, "transposed": True},
    ),
]:  # fmt: skip
    add_both_layouts(f"tiled.{name}", batch, space, weight, **options)

for name, space, weight, options in [
    ("3x3", [14, 16], (32, 1, 3, 3), {"padding": [1, 1], "groups": 32}),
    ("3x3_strided", [15, 18], (24, 1, 3, 3), {"stride": [2, 2], "padding": [1, 1], "groups": 24}),
    ("5x5", [9, 12], (16, 1, 5, 5), {"padding": [2, 2], "groups": 16}),
    ("5x5_strided", [14, 14], (8, 1, 5, 5), {"stride": [2, 2], "padding_end": [3, 3], "groups": 8}),
    ("primes", [7, 11], (13, 1, 3, 3), {"padding": [2, 1], "dilation": [2, 1], "groups": 13}),
    ("multiplier", [8, 8], (16, 1, 3, 3), {"groups": 8, "source": "input"}),
    ("1d", [70], (40, 1, 4), {"padding": [3], "padding_end": [0], "groups": 40}),
    ("groups_of_4", [8, 12], (32, 4, 3, 3), {"padding": [1, 1], "groups": 8}),
]:  # fmt: skip
    add_both_layouts(f"depthwise.{name}", 3, space, weight, **options)


@table.case(on_integers=False, accuracy=Accuracy.EXACT)
@on_small_integers
def integers_are_exact_in_every_type(p):
    return {
        "first": conv(p, 2, [9, 7], (24, 19, 3, 3), padding=[1, 1]),
        "last": conv(p, 2, [9, 7], (24, 32, 3, 3), padding=[1, 1], channels_last=True),
        "long_depth": conv(p, 1, [5, 5], (8, 512, 3, 3), padding=[1, 1], channels_last=True),
        "depthwise": conv(p, 2, [9, 8], (16, 1, 3, 3), groups=16, channels_last=True),
    }


def spoiled_images(p, channels, weight, *, channels_last, **clauses):
    """Special values at the ends of an image, a row and a group, where a padded tile would pick them up."""
    x = torch.randn(3, channels, 13, 14, generator=torch.Generator().manual_seed(0))
    x[1, 0, 0, 0], x[1, -1, -1, -1], x[1, weight[1] - 1, 7, 7], x[2, 0, 5, 0] = nan, inf, -inf, nan
    x = p.input(of=x.movedim(1, -1).contiguous() if channels_last else x)
    return p.conv(x, p.weight(*weight, within=(0.1, 1)), channels_last=channels_last, **clauses)


def special_values_stay_apart(channels_last, p):
    spoiled = partial(spoiled_images, p, channels_last=channels_last)
    return {
        "3x3": spoiled(24, (16, 24, 3, 3), padding=[1, 1]),
        "odd_channels": spoiled(5, (9, 5, 3, 3)),
        "skipped_by_stride": spoiled(8, (8, 8, 1, 1), stride=[2, 2]),
        "stem": spoiled(3, (8, 3, 7, 7), stride=[2, 2], padding=[3, 3]),
        "groups_of_4": spoiled(16, (16, 4, 3, 3), groups=4),
        "groups_of_8": spoiled(24, (24, 8, 3, 3), groups=3),
        "groups_of_16": spoiled(64, (32, 16, 3, 3), groups=4),
        "groups_of_24": spoiled(48, (16, 24, 1, 1), groups=2),
        "depthwise": spoiled(8, (8, 1, 3, 3), stride=[2, 2], padding=[1, 1], groups=8),
    }


table.add("tiled.special_values", partial(special_values_stay_apart, False), on_integers=False)
table.add("tiled.special_values_last", partial(special_values_stay_apart, True), on_integers=False)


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
