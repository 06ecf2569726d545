"""Loops and branches: what they carry, and what they take from the number of the pass."""

from functools import partial

from cases.table import Table, on_small_integers
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, I1, I32, I64

table = Table("loop", dtypes=[F32], accuracy=Accuracy.NETWORK)


def exact(build):
    table.add(build.__name__, on_small_integers(build), accuracy=Accuracy.EXACT)


def named(*values):
    return {f"y{index}": value for index, value in enumerate(values)}


def row(p, rows, step):
    return p.gather(rows, step, axis=0)


@exact
def odd_and_even_counts(p):
    x = p.input(3, 5)
    return {f"count{count}": p.loop(count, lambda _, y: y + y + 1, x) for count in (1, 2, 3, 4)}


@exact
def values_change_places(p):
    starts = [p.input(7) for _ in range(3)]
    return named(
        *p.loop(4, lambda _, a, b, c: (b, c, a), *starts),
        *p.loop(5, lambda _, a, b: (b, a + b), *starts[:2]),
    )


@exact
def conditions_from_the_data(p):
    limit, matrix = p.input(of=3), p.weight(5, 5)

    def body(step, count, a, b):
        is_first = p.compare("eq", step, p.constant(0, dtype=I64))
        product = p.if_(is_first, lambda: p.matmul(a, matrix), lambda: p.neg(a))
        return p.compare("lt", count + 1, limit), count + 1, b, product

    def until_the_limit(start):
        count = p.input(of=start)
        return p.while_(p.compare("lt", count, limit), body, count, p.input(2, 5), p.input(2, 5))

    return named(*until_the_limit(0), *until_the_limit(3))


@exact
def one_value_twice(p):
    x = p.relu(p.input(7))
    return named(*p.loop(3, lambda _, a, b: (a + b + 1,) * 2, x, x))


@exact
def values_that_do_not_change(p):
    x, outer = p.input(7), p.input(7)
    results = p.loop(3, lambda _, a, same, lost: (a + same + lost, same, outer), x, p.neg(x), x)
    return named(*results, p.loop(2, lambda _, a: a, x))


@exact
def unused_results(p):
    x = p.input(7)
    p.loop(2, lambda _, a: a * a, x)
    return p.loop(3, lambda _, a, b, c: (a + b, b + 1, c * 2), x, x, x)[0]


@exact
def start_is_an_output(p):
    start = p.input(4, 9) + 1
    end = p.loop(3, lambda _, y: y + start, start)
    return named(start, end, end, end - start)


@exact
def number_of_the_pass(p):
    def body(step, total, _, y):
        return total + step, step, y * 2 + p.cast(step, F32)

    zero = p.constant(0, dtype=I64)
    return named(*p.loop(5, body, zero, zero, p.input(3)))


@exact
def tables_of_every_type(p):
    tables = [p.input(5, 3, dtype=F16), p.input(6, 3, dtype=I32), p.weight(5), p.input(7, 4, 3)]
    masks = p.input(5, 3, dtype=I1)

    def body(step, y, mask):
        for rows in tables:
            y = y + p.cast(row(p, rows, step), F32)
        return p.select(mask, y, p.neg(y)), p.xor(mask, row(p, masks, step))

    return named(*p.loop(5, body, p.input(4, 3), p.input(3, dtype=I1)))


@exact
def other_indices(p):
    rows, columns, order = p.input(4, 6), p.input(6, 4), p.constant([2, 0, 3, 3], dtype=I64)

    def body(step, y, moving):
        y = y * 2 + p.gather(columns, step, axis=1) + row(p, rows, row(p, order, step))
        return y + row(p, moving, step) + row(p, rows, p.constant(3, dtype=I64) - step), moving + y

    return named(*p.loop(4, body, p.input(6), p.input(4, 6)))


@exact
def nested(p):
    rows = p.input(3, 2, 5)

    def outer(i, x, total):
        def inner(j, y):
            return p.loop(2, lambda k, z: z + p.cast(i * j + k, F32), y + row(p, row(p, rows, i), j))

        y = p.loop(2, inner, x * 2)
        return y, total + p.loop(3, lambda _, z: z + x, y)

    return named(*p.loop(3, outer, p.input(5), p.input(5)))


@exact
def in_turn_and_side_by_side(p):
    x = p.input(33)
    first = p.loop(3, lambda _, y: y + 1, x)
    return p.loop(2, lambda _, y: y * 2, first) - p.loop(3, lambda _, y: y + first, x)


@exact
def weights_alone(p):
    weight = p.weight(6, 6)
    power = p.loop(2, lambda _, y: p.matmul(y, weight), weight)
    return named(p.linear(p.input(2, 6), power), p.loop(3, lambda _, y: y + 1, p.constant(0.0, splat=(4,))))


@table.case()
def work_for_all_passes(p):
    times, given = p.weight(4, 6), p.input(2, 5)
    first, second = p.weight(9, 11), p.weight(2, 3, 3)

    def body(step, y):
        time = p.broadcast(p.sin(row(p, times, step) * p.cast(step, F32)), (2, 6))
        scale = p.softmax(p.linear(p.concat(time, given, axis=-1), first), axes=[-1])
        image = p.pad(p.transpose(p.reshape(scale, (2, 3, 3)), order=[0, 2, 1]), low=[0] * 3, high=[0, 0, 1])
        shift = p.reduce("sum", p.conv(image, second), axes=[1, 2])
        return p.tanh(y * scale + p.reshape(shift, (2, 1)))

    return p.loop(4, body, p.input(2, 9))


def weights_by_pass(rows, p):
    weights, biases = p.weight(3, 24, 24, within=(-0.3, 0.3)), p.weight(3, 24)

    def layer(step, y):
        return p.tanh(p.linear(y, row(p, weights, step), row(p, biases, step)))

    return p.loop(3, layer, p.input(rows, 24))


def convs_and_norms(batch, p):
    first, second, gains = p.weight(32, 16, 3), p.weight(16, 32, 3), p.input(3, 32, 1)

    def block(step, x):
        y = p.mish(p.group_norm(p.conv(x, first, padding=[1]), groups=4))
        return x + p.conv(y * row(p, gains, step), second, padding=[1])

    return p.loop(3, block, p.input(batch, 16, 12))


for family, size in [("stream", 2), ("tiled", 70)]:
    table.add(f"{family}.weights_by_pass", partial(weights_by_pass, size), dtypes=[F32, F16])
    table.add(f"{family}.convs_and_norms", partial(convs_and_norms, size // 8 + 1), dtypes=[F32, F16])


@exact
def stacked_rows(p):
    """A row may be carried too, lie outside the loop, or be shorter than 16 bytes."""
    x, w, fixed = p.input(2, 8), p.weight(8, 8), p.input(3)

    def body(step, y):
        z = p.clamp(p.linear(p.linear(y, w), w), min=-3.0, max=3.0)
        return z, z, p.reduce("sum", z, axes=[1]), fixed, step

    return named(*p.loop(4, body, x), p.loop(3, lambda step: x * p.cast(step, p.dtype)))
