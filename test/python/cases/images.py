"""Norms over large images, and transposed convolutions with enough positions to be split into phases."""

from functools import partial

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, I32

table = Table("image", dtypes=[F16], accuracy=Accuracy.NETWORK)
transposed = Table("phases", dtypes=[F32, F16])


def norm_between_convs(channels, groups, side, p):
    x = p.conv(p.input(1, 8, side, side), p.weight(channels, 8, 1, 1), p.weight(channels, within=(1, 3)))
    y = p.silu(p.group_norm(x, groups=groups, scale=p.weight(channels), shift=p.weight(channels)))
    return p.conv(y, p.weight(8, channels, 1, 1))


table.add("group_norm.short_rows", partial(norm_between_convs, 32, 2, 12))
table.add("group_norm.narrow_groups", partial(norm_between_convs, 32, 8, 66))
table.add("group_norm.groups_of_10", partial(norm_between_convs, 40, 4, 59))
table.add("instance_norm", partial(norm_between_convs, 24, 24, 75))


@table.case(dtypes=[F32], accuracy=Accuracy.OP)
def large_mean(p):
    x = p.input(2, 131, 131, 8, within=(999, 1001))
    return p.group_norm(x, groups=4, channels_last=True)


@table.case()
def resize_with_channels_last(p):
    x = p.conv(p.input(1, 8, 10, 10), p.weight(16, 8, 1, 1))
    for axis in (3, 2):
        near, far = (p.constant([min((i + side) // 2, 9) for i in range(20)], dtype=I32) for side in (0, 1))
        x = p.gather(x, near, axis=axis) + p.gather(x, far, axis=axis)
    return p.conv(x, p.weight(8, 16, 3, 3))


def add_transposed(name, space, weight, *, batch=2, then=None, **clauses):
    def build(p):
        groups, last = clauses.get("groups", 1), clauses.get("channels_last")
        x = p.input(batch, *space, weight[0]) if last else p.input(batch, weight[0], *space)
        y = p.silu(p.conv(x, p.weight(*weight), p.weight(weight[1] * groups), transposed=True, **clauses))
        return p.conv(y, p.weight(then, weight[1] * groups, *[1] * len(space))) if then else y

    transposed.add(name, build, accuracy=Accuracy.NETWORK if then else Accuracy.OP)


add_transposed("2x2", [6, 7], (16, 8, 2, 2), stride=[2, 2])
add_transposed("4x4", [5, 7], (16, 3, 4, 4), stride=[2, 2], padding=[1, 1])
add_transposed("4x4_then_conv", [6, 6], (16, 16, 4, 4), stride=[2, 2], padding=[1, 1], then=8)
add_transposed(
    "3x3_last",
    [5, 6],
    (16, 8, 3, 3),
    stride=[2, 2],
    padding=[1, 1],
    output_padding=[1, 0],
    channels_last=True,
)
add_transposed("gaps", [30], (8, 8, 2), stride=[5], output_padding=[2])
add_transposed("dilated", [9, 8], (8, 4, 3, 3), stride=[2, 3], dilation=[2, 2], padding=[1, 2])
add_transposed("groups", [40], (32, 8, 5), stride=[3], padding=[2], padding_end=[0], groups=2)
add_transposed("depthwise", [7, 7], (6, 1, 4, 4), stride=[2, 2], padding=[1, 1], groups=6)
add_transposed("3d", [3, 4, 3], (8, 4, 3, 2, 3), stride=[2, 2, 1], padding=[1, 0, 1])
add_transposed("unstrided", [9, 9], (16, 16, 3, 2), dilation=[1, 2], padding=[1, 0], channels_last=True)
add_transposed("one_filter", [12, 11], (128, 1, 3, 3), channels_last=True)
add_transposed("three_filters", [12, 11], (128, 3, 3, 3), then=8)
