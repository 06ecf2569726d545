"""The steps of a random program. Each takes the program `p` and a value, and keeps elements near 1.

A step may look at a shape only inside `p.decide` and `p.need`, so that it does the same with any sizes.
"""

import math

from ferrule.composites.attention import positions
from ferrule.composites.axes import counting, flip, narrow, remap_axis, replaced, take
from ferrule.composites.indexing import on_every_axis, read
from ferrule.composites.ranking import top_k
from ferrule.net import DType
from ferrule.net.extent import bounds, ceil_div, condition, equal, is_static, maximum, minimum

MOST_ELEMENTS = 200_000
STEPS, DIFFERENTIABLE = [], []


class UnsuitableError(Exception):
    """The step does not suit its operand."""


def step(weight=1, *, differentiable=True):
    def register(function):
        STEPS.extend([function] * weight)
        DIFFERENTIABLE.extend([function] * weight * differentiable)
        return function

    return register


def is_small(shape):
    return bounds(math.prod(shape))[1] <= MOST_ELEMENTS


def per_root(x, count):
    """Scales a sum of `count` terms."""
    return x * x.builder.rsqrt(x.builder.size(count + 1, x.dtype))


def move_last(x, axis):
    return x.builder.transpose(x, [*(other for other in range(x.rank) if other != axis), axis])


def places(p, shape, size):
    """Indices into `size` elements, from either end."""
    p.nonempty(size)
    return p.b.rem(p.input(shape, DType.i64), 2 * size) - size


@step(2)
def unary(p, x):
    """Most of these turn zeros beyond the present size into other numbers."""
    return p.pick(p.b.relu, p.b.tanh, p.b.sigmoid, p.b.cos, p.b.softplus, lambda x: x + 1)(x)


@step(3)
def binary(p, x):
    other = p.like(x) if p.chance(0.5) else p.input([size if p.chance(0.6) else 1 for size in x.shape])
    return p.pick(p.b.add, p.b.mul, p.b.max)(x, other)


@step()
def size_as_value(p, x):
    axis = p.axis(x)
    size = x.shape[axis]
    return p.pick(
        lambda: x + size // 4 % 2,
        lambda: x * (minimum(size, 3) - condition("<", x.size, 50)),
        lambda: x + p.b.cast(counting(x, axis, DType.i32), x.dtype) / (size + 1),
        lambda: p.b.select(p.b.compare("lt", counting(x, axis, DType.i64), size // 2), x, 0.5),
    )()


@step(2)
def transpose(p, x):
    rest = list(range(x.rank))
    return p.b.transpose(x, [rest.pop(p.pick(*range(len(rest)))) for _ in range(x.rank)])


@step()
def broadcast(p, x):
    axis, size = p.pick(*range(x.rank + 1)), p.pick(2, p.input([p.sizes["b"]]).size)
    before, after = x.shape[:axis], x.shape[axis:]
    return p.b.broadcast(p.b.reshape(x, [*before, 1, *after]), [*before, size, *after])


@step(2)
def merge(p, x):
    axis = p.decide(lambda: range(x.rank - 1))
    flat = p.b.reshape(x, [*x.shape[:axis], -1, *x.shape[axis + 2 :]])
    return flat if p.chance(0.5) else p.b.reshape(p.pick(softmax, unary)(p, flat), x.shape)


@step(2)
def split(p, x):
    """What does not divide is padded or cut, or else the program needs sizes that do."""
    axis, parts = p.axis(x), p.pick(2, 2, 3, 4, 8)
    size = x.shape[axis]
    whole = p.pick(size, size // parts * parts, ceil_div(size, parts) * parts)
    p.b.assume(equal(whole % parts, 0))
    x = p.b.pad(x, [0] * x.rank, replaced([0] * x.rank, axis, whole - size))
    return p.b.reshape(x, replaced(x.shape, axis, *p.pick([parts, whole // parts], [whole // parts, parts])))


@step(3)
def slice_(p, x):
    axis, count = p.axis(x), p.pick(1, 2, 3)
    size = x.shape[axis]
    return p.pick(
        lambda: narrow(x, axis, count, maximum(size - count, 0)),
        lambda: narrow(x, axis, 0, minimum(size, 4 * count)),
        lambda: narrow(x, axis, 1, size // 2, 2),
        lambda: narrow(x, axis, 0, ceil_div(size, count), count),
        lambda: narrow(x, axis, size // 2, size - size // 2),
        lambda: narrow(x, axis, size - count, count),
        lambda: take(x, axis, [0, -1, count - 1]),
        lambda: flip(x, axis),
    )()


@step(2)
def pad(p, x):
    axis = p.axis(x)
    amounts = 0, 1, 2, 8, -1, x.shape[axis] // 3, -x.shape[axis] % 4
    low, high = (replaced([0] * x.rank, axis, p.pick(*amounts)) for _ in range(2))
    return p.b.pad(x, low, high, p.pick(None, 1.0))


@step()
def remap(p, x):
    axis = p.axis(x)
    size = x.shape[axis]
    upsampled, unfolded = ("i floordiv 2", 2 * size), ("2 * i + t - 1", (size + 1) // 2, 3)
    return remap_axis(x, axis, *p.pick(upsampled, unfolded, ("i + 2", size), ("i mod 3", size + 1)))


@step(2)
def concat(p, x):
    axis = p.axis(x)
    other = p.b.tanh(x) if p.chance(0.4) else p.input(replaced(x.shape, axis, p.pick(1, 8, p.extent())))
    return p.b.concat(p.pick([x, other], [other, x], [x, other, x]), axis)


@step(3)
def linear(p, x):
    x, features = move_last(x, p.static_axis(x)), p.pick(2, 8, 24, 64, 72)
    return p.b.linear(x, p.weight(features, x.shape[-1]), p.weight(features))


@step(2)
def matmul(p, x):
    p.need(lambda: x.rank >= 2)
    if p.chance(0.5):
        batch = x.shape[:-2] if p.chance(0.5) else ()
        return per_root(x @ p.input([*batch, x.shape[-1], p.pick(p.extent(), 4, 40)]), x.shape[-1])
    side, summed = p.pick(("transpose_lhs", -2), ("transpose_rhs", -1))
    return per_root(p.b.matmul(x, p.like(x), **{side: True}), x.shape[summed])


@step(differentiable=False)
def contract(p, x):
    x = move_last(x, p.static_axis(x))
    x, (*_, depth) = p.b.reshape(x, [-1, x.shape[-1]]), x.shape
    maps = "(m, n, k, t) -> (m + t - 1, k)", "(m, n, k, t) -> (n, k, t)"
    return p.b.contract(x, maps[0], p.weight(16, depth, 3), maps[1], [depth, 3], [x.shape[0], 16])


def some_axes(p, x):
    return sorted({p.axis(x) for _ in range(p.pick(1, 1, 2))})


@step(2)
def reduce(p, x):
    axes, kind = some_axes(p, x), p.pick("sum", "sum", "mean", "max", "min")
    count = math.prod(x.shape[axis] for axis in axes)
    if kind != "sum":
        p.nonempty(count)
    y = p.b.reduce(kind, x, axes, keep_dims=True)
    y = per_root(y, count) if kind == "sum" else y
    return y if p.chance(0.4) else x + y * 0.25


@step(2)
def softmax(p, x):
    y = p.b.softmax(x, some_axes(p, x), log=p.chance(0.3))
    return y if p.chance(0.5) else y + x


@step(5)
def norm(p, x):
    """A large epsilon keeps a norm of few elements from magnifying their rounding."""
    kind, last = p.pick("axes", "layer", "rms", "group", "instance", "batch"), p.chance(0.5)
    if kind == "axes":
        return p.b.normalize(x, some_axes(p, x), 0.1, centered=p.chance(0.5)) + x
    if kind in ("layer", "rms"):
        axis = p.pick(*range(x.rank))
        has_scale = p.decide(lambda: [is_static(x.shape[axis:])])
        scale = p.weight(*x.shape[axis:]) if has_scale else None
        return getattr(p.b, f"{kind}_norm")(x, scale=scale, epsilon=0.1, axis=axis) + x
    channels = channels_of(p, x, last)
    options = {
        "scale": p.weight(channels),
        "shift": p.weight(channels),
        "epsilon": 0.1,
        "channels_last": last,
    }
    if kind == "group":
        return p.b.group_norm(x, math.gcd(channels, p.pick(1, 2, 4)), **options)
    if kind == "instance":
        return p.b.instance_norm(x, **options)
    return p.b.batch_norm(x, p.weight(channels), p.b.exp(p.weight(channels)), **options)


def channels_of(p, x, last):
    p.need(lambda: x.rank >= 3 and is_static([x.shape[-1 if last else 1]]))
    return x.shape[-1 if last else 1]


def geometry(p, x, last):
    """The taps along each spatial axis, and the clauses that convolutions and pools share."""
    space = x.shape[1:-1] if last else x.shape[2:]
    p.nonempty(*space)
    is_square = p.chance(0.6)

    def each(*choices):
        return [p.pick(*choices)] * len(space) if is_square else [p.pick(*choices) for _ in space]

    taps, dilation = each(1, 2, 3, 3, 5 if len(space) < 3 else 1), each(1, 1, 1, 2)
    low = [count // 2 for count in taps] if p.chance(0.7) else [0] * len(space)
    high = low if p.chance(0.8) else [count - 1 for count in taps]
    return taps, each(1, 1, 2, 2, 3), {"padding": low, "padding_end": high, "dilation": dilation}


def windowed(p, y, last):
    """A window must fit."""
    p.nonempty(*(y.shape[1:-1] if last else y.shape[2:]))
    return y


@step(8)
def conv(p, x):
    last = p.chance(0.5)
    channels = channels_of(p, x, last)
    taps, stride, clauses = geometry(p, x, last)
    groups = p.pick(1, 1, 1, channels, math.gcd(channels, 2))
    made = groups if groups == channels > 1 else p.pick(4, 16, 40, 64)
    clauses |= {"stride": stride, "groups": groups, "channels_last": last}
    if p.chance(0.25):
        weight = p.weight(channels, made // groups, *taps)
        extra = [p.pick(*range(each)) for each in stride]
        return windowed(p, p.b.conv(x, weight, transposed=True, output_padding=extra, **clauses), last)
    bias = p.weight(made) if p.chance(0.5) else None
    return windowed(p, p.b.conv(x, p.weight(made, channels // groups, *taps), bias, **clauses), last)


@step(3)
def pool(p, x):
    p.need(lambda: x.rank >= 3)
    last = p.chance(0.5)
    taps, stride, clauses = geometry(p, x, last)
    if any(clauses["padding"] + clauses["padding_end"]):  # Else all taps of a window might be in the padding.
        del clauses["dilation"]
    clauses |= {"channels_last": last, "ceil_mode": p.chance(0.4)}
    if p.chance(0.5):
        return windowed(p, p.b.max_pool(x, taps, stride, **clauses), last)
    return windowed(p, p.b.avg_pool(x, taps, stride, count_padding=p.chance(0.5), **clauses), last)


@step(5)
def attention(p, x):
    heads, depth = p.pick(1, 2, 4), p.pick(8, 32, 64)
    x = move_last(x, p.static_axis(x))
    batch = x.shape[0] if x.rank >= 3 else 1
    rows = p.b.reshape(x, [batch, -1, x.shape[-1]])

    def project(source, count):
        y = p.b.linear(source, p.weight(count * depth, source.shape[-1]))
        return p.b.transpose(p.b.reshape(y, [batch, source.shape[1], count, depth]), [0, 2, 1, 3])

    memory = rows if p.chance(0.6) else p.input([batch, p.extent(), 8])
    shared, mask = p.pick(heads, heads, 1), p.pick(None, "causal", "cache", "keys", "bias")
    queries, keys = rows.shape[1], memory.shape[1]
    p.nonempty(keys)
    p.need(lambda: is_small([batch, heads, queries, maximum(keys, depth)]))
    given = p.input([batch, 1, 1, keys]) if mask in ("keys", "bias") else None

    def modify(scores):
        scores *= depth**-0.5
        if mask in ("causal", "cache"):
            return scores, p.b.compare("ge", *positions(scores, keys - queries if mask == "cache" else 0))
        if mask == "keys":
            return scores, p.b.compare("gt", given, -0.5)
        return scores + given if mask else scores, None

    y = p.b.attention(
        project(rows, heads), project(memory, shared), project(memory, shared), modify, safe=True
    )
    return p.b.reshape(p.b.transpose(y, [0, 2, 1, 3]), [batch, queries, heads * depth])


@step()
def embed(p, x):
    x = move_last(x, p.static_axis(x))
    return x + p.b.gather(p.weight(5, x.shape[-1]), places(p, x.shape[:-1], 5))


@step(2)
def gather(p, x):
    axis, count = p.axis(x), p.pick(3, p.extent())
    if p.chance(0.6):
        return p.b.gather(x, places(p, [count], x.shape[axis]), axis)
    return read(x, on_every_axis(x, places(p, replaced(x.shape, axis, count), x.shape[axis]), axis))


@step(2)
def scatter(p, x):
    axis, count = p.axis(x), p.pick(3, p.extent())
    combine = p.pick(None, "sum", *["max"] * (not p.has_gradient))
    updates = p.input(replaced(x.shape, axis, count))
    return p.b.scatter(x, places(p, [count], x.shape[axis]), updates, axis, combine=combine)


@step(2)
def scan(p, x):
    axis, kind = p.axis(x), "sum" if p.has_gradient else p.pick("sum", "sum", "max", "min")
    y = p.b.scan(kind, x, axis, reverse=p.chance(0.4))
    return per_root(y, x.shape[axis]) if kind == "sum" else y


@step(2)
def rank(p, x):
    """It ranks an input, whose order no rounding changes."""
    axis, keys, is_largest = p.axis(x), p.input(x.shape), p.chance(0.5)
    if p.chance(0.4):
        p.nonempty(x.shape[axis])
        indices = p.b.argmax(keys, axis, smallest=not is_largest, last=p.chance(0.5))
    else:
        _, indices = top_k(keys, p.pick(None, None, 2, ceil_div(x.shape[axis], 2)), axis, largest=is_largest)
    return read(x, on_every_axis(x, indices, axis))


@step(differentiable=False)
def loop(p, x):
    def body(_counter, carried):
        with p.loop_body(carried):
            p.grow(2)
            return p.b.tanh(p.like(x)) + carried, p.values[-1]

    return p.pick(*map(p.note, p.b.loop(p.pick(1, 2, 3), body, x)))


@step(differentiable=False)
def state(p, x):
    x = move_last(x, p.static_axis(x))
    total, others = p.state(x.shape[-1]), list(range(x.rank - 1))
    p.updates[total] = total + per_root(p.b.reduce("sum", x, others), math.prod(x.shape[:-1]))
    return x + total
