"""Attention: its masks, its shapes, and the paths of its kernel."""

from functools import partial
from math import inf

import torch

from cases.table import Table
from harness.dtypes import BF16, F16, F32, I1, I32, I64

table = Table("attention")


def operands(p, heads=(2,), queries=70, keys=150, depth=16, width=None, shared=None):
    shared = shared or heads
    shapes = (*heads, queries, depth), (*shared, keys, depth), (*shared, keys, width or depth)
    q, k, v = (p.input(*shape) for shape in shapes)
    return q, k, v


def scaled(p, **sizes):
    q, k, v = operands(p, **sizes)
    return p.attention(q, k, v, lambda scores: scores * q.shape[-1] ** -0.5)


def band(p, scores, before=None, offset=0):
    """Query `i` sees key `i + offset`, and those before it: all, or so many."""
    queries, keys = scores.shape[-2:]
    distance = p.iota(queries, 1, axis=0, start=offset) - p.iota(keys, axis=0)
    seen = p.compare("ge", distance, p.constant(0, dtype=I32))
    if before is not None:
        seen = p.and_(seen, p.compare("le", distance, p.constant(before, dtype=I32)))
    return scores * 0.25, seen


def banded(p, before=None, offset=0, **sizes):
    return p.attention(*operands(p, **sizes), partial(band, p, before=before, offset=offset), safe=True)


table.add("plain", scaled)
table.add("no_batch", partial(scaled, heads=()))
table.add("odd_sizes", partial(scaled, heads=(3,), queries=67, keys=131, depth=13, width=19))
table.add("one_key", partial(scaled, keys=1))
table.add("grouped_heads", partial(scaled, heads=(2, 4), shared=(2, 2), queries=20, keys=40))
table.add("shared_by_samples", partial(scaled, heads=(2, 2), shared=(1, 2), queries=20, keys=40))
table.add("own_value_size", partial(scaled, depth=32, width=8))
table.add("few_queries", partial(scaled, heads=(2,), shared=(1,), queries=1, keys=4000))
for size in 40, 72, 80, 256, 264:
    table.add(f"head_{size}", partial(scaled, heads=(1,), queries=20, keys=70, depth=size))

table.add("causal", partial(banded, heads=(1,), queries=200, keys=200))
table.add("after_a_cache", partial(banded, heads=(1,), queries=70, keys=300, offset=230))
table.add("window", partial(banded, heads=(1,), queries=300, keys=300, before=40))
table.add("beyond_the_window", partial(banded, heads=(1,), queries=300, keys=140, before=20))


@table.case()
def padding(p):
    seen = torch.arange(200) < torch.tensor([200, 70, 1, 0]).reshape(4, 1, 1)
    inputs = operands(p, heads=(4,), queries=10, keys=200)
    return p.attention(*inputs, lambda x, mask: (x * 0.25, mask), p.input(of=seen, dtype=I1), safe=True)


@table.case()
def any_mask(p):
    return p.attention(*operands(p), lambda x, mask: (x * 0.25, mask), p.input(2, 70, 150, dtype=I1))


@table.case()
def bias_and_soft_cap(p):
    def modify(scores, bias):
        return p.tanh(scores * 0.125) * 2 + (bias if bias.dtype is F32 else p.cast(bias, F32))

    return p.attention(*operands(p), modify, p.weight(2, 70, 150))


@table.case()
def queries_that_see_nothing(p):
    """They give NaN, unless the op says otherwise."""
    bias = torch.zeros(5, 1)
    bias[1] = -inf
    attend = partial(
        p.attention, *operands(p, queries=5), lambda x, b: x * 0.25 + b, p.input(of=bias, dtype=F32)
    )
    return {"plain": attend(), "safe": attend(safe=True), "cleared": attend(clears_nan=True)}


@table.case(dtypes=[F32])
def counts(p):
    return {"rows": p.iota(3, 5, axis=0), "from": p.iota(2, 3, 4, axis=1, start=-7, dtype=I64)}


# Strict precision refuses f32 on the tensor cores.
given = Table("attention.given", dtypes=[F16, BF16])


def under(p, options, **sizes):
    def body(q, k, v):
        return p.attention(q, k, v, partial(band, p, offset=30))

    return p.fusion(f"#tile.attention<{options}>", body, *operands(p, **sizes))


def add_given(name, options, **sizes):
    given.add(name, partial(under, options=options, **sizes))


add_given("one_stage", "rows = 64, keys = 32, stages = 1, drain = direct")
add_given("one_step", "rows = 128, keys = 160, stages = 1, drain = bulk")
add_given("many_tiles", "rows = 64, keys = 64, stages = 3, drain = bulk, limit = 2", queries=200)
add_given("three_warpgroups", "rows = 192, keys = 48, stages = 2, drain = direct, limit = 1", queries=200)
add_given("gathered", "rows = 128, keys = 64, stages = 2, drain = direct, producers = 1", depth=20, width=12)
