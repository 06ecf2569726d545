"""Max and average pools."""

from functools import partial
from math import inf, nan

from cases.table import Table

table = Table("pool")


def pools(shape, p, **clauses):
    x = p.input(*shape, within=(-5, 1))  # mostly negative, so that padding with zero would win
    return {
        "max": p.max_pool(x, **clauses),
        "average": p.avg_pool(x, **clauses),
        "average_with_padding": p.avg_pool(x, **clauses, count_padding=True),
    }


def add(name, shape, **clauses):
    table.add(name, partial(pools, shape, **clauses))


add("1d", (2, 3, 17), window=[3], stride=[2], padding=[1])
add("1d_dilated", (1, 4, 19), window=[3], stride=[1], padding=[1], dilation=[3])
add("1d_ceil", (2, 3, 8), window=[3], stride=[2], padding=[1], ceil_mode=True)
add("1d_ceil_adds_no_empty_window", (1, 2, 5), window=[2], stride=[2], padding=[1], ceil_mode=True)
add("2d", (2, 4, 16, 16), window=[2, 2], stride=[2, 2])
add(
    "2d_last_ceil",
    (1, 10, 9, 8),
    window=[3, 2],
    stride=[2, 3],
    padding=[1, 0],
    channels_last=True,
    ceil_mode=True,
)
add("2d_uneven_padding", (1, 3, 7, 6), window=[3, 3], stride=[1, 2], padding=[2, 0], padding_end=[0, 1])
add("2d_global", (2, 5, 23, 23), window=[23, 23], stride=[1, 1])
add("3d", (1, 2, 5, 6, 7), window=[2, 3, 1], stride=[1, 2, 3], padding=[1, 1, 0])


@table.case()
def special_values(p):
    x = p.input(of=[[[-inf, -inf, 1, nan, 2, 3, inf, -inf, 4, 5]]])
    window = {"window": [2], "stride": [1], "padding": [1]}
    return {"max": p.max_pool(x, **window), "average": p.avg_pool(x, **window)}
