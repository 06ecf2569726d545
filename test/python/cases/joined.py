"""Tensor-core kernels with two anchors, under given schedules: a product and a row op, and two products."""

from functools import partial

from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import BF16, F16

# Strict precision refuses f32 on the tensor cores, so that runs among the TF32 cases only.
table = Table("joined", dtypes=[F16, BF16])


def linear(p, x, weight, turned=False):
    """`x` is [M, K], and `weight` is [N, K] or, if `turned`, [K, N]."""
    depth, columns = weight.shape if turned else weight.shape[::-1]
    read = (lambda _m, n, k: (k, n)) if turned else (lambda _m, n, k: (n, k))
    return p.contract(x, lambda m, _n, k: (m, k), weight, read, (x.shape[0], columns), over=[depth])


ROW_OPS = {
    "softmax": lambda p, x: p.softmax(x, axes=[1]),
    "log_softmax": lambda p, x: p.softmax(x, axes=[1], log=True),
    "layer_norm": lambda p, x: p.normalize(x, axes=[1], epsilon=1e-5, centered=True),
    "rms_norm": lambda p, x: p.normalize(x, axes=[1], epsilon=1e-5),
}


def rows(p, kind, schedule, shape=(150, 40, 64), transposed=False):
    m, n, k = shape

    def body(x, weight, bias, residual, gain):
        y = ROW_OPS[kind](p, linear(p, x, weight) + bias + residual) * gain
        return p.transpose(y, order=[1, 0]) if transposed else y

    return p.fusion(schedule, body, p.input(m, k), p.weight(n, k), p.weight(n), p.input(m, n), p.weight(n))


def add_rows(name, kind, options, **keywords):
    schedule = f"#tile.gemm<depth = 16, stages = 2, {options}>"
    table.add(f"rows.{name}", partial(rows, kind=kind, schedule=schedule, **keywords))


for each in ROW_OPS:
    add_rows(each, each, "rows = 64, columns = 48, consumers = 1, drain = direct")
add_rows(
    "widest", "layer_norm", "rows = 128, columns = 256, consumers = 2, drain = bulk", shape=(130, 256, 32)
)
add_rows("two_slabs", "softmax", "rows = 128, columns = 64, consumers = 1, drain = bulk, limit = 1")
add_rows(
    "odd_length", "layer_norm", "rows = 64, columns = 24, consumers = 1, drain = direct", shape=(70, 19, 32)
)
add_rows(
    "transposed",
    "log_softmax",
    "rows = 128, columns = 48, consumers = 2, drain = staged, producers = 2, gather = true",
    transposed=True,
)


def chain(p, schedule, shape=(100, 48, 72, 40), turned=False, prologue=False):
    m, k, h, n = shape

    def body(x, first, bias, second, residual):
        middle = p.gelu(linear(p, p.tanh(x) if prologue else x, first, turned) + bias)
        return linear(p, middle, second, turned) + residual

    first, second = (p.weight(k, h), p.weight(h, n)) if turned else (p.weight(h, k), p.weight(n, h))
    return p.fusion(schedule, body, p.input(m, k), first, p.weight(h), second, p.input(m, n))


def add_chain(name, options, **keywords):
    schedule = f"#tile.chain<depth = 16, {options}>"
    table.add(f"chain.{name}", partial(chain, schedule=schedule, **keywords), accuracy=Accuracy.NETWORK)


add_chain("one_part", "rows = 64, middle = 80, columns = 48, stages = 3")
add_chain("many_parts", "rows = 128, middle = 16, columns = 32, stages = 2")
add_chain("one_stage", "rows = 64, middle = 32, columns = 48, stages = 1")
add_chain("several_panels", "rows = 64, middle = 128, columns = 64, stages = 4", shape=(64, 32, 256, 64))
add_chain("gathered", "rows = 64, middle = 32, columns = 48, stages = 2, producers = 1", prologue=True)
add_chain(
    "turned",
    "rows = 64, middle = 32, columns = 32, stages = 2, producers = 1",
    turned=True,
    prologue=True,
)
add_chain(
    "odd_sizes", "rows = 64, middle = 16, columns = 16, stages = 2, producers = 1", shape=(67, 21, 37, 19)
)
