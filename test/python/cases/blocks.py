"""Layers as networks combine them: a contraction with a prologue, a row op and an epilogue."""

from functools import partial

from cases.norms import affine, statistics
from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import F16, F32, FLOATS

table = Table("block", dtypes=[F32])

# Conv blocks in the style of Diffusion Policy's U-Net: batch, channels in and out, length.
POLICY_SHAPES = [
    (1, 1024, 1024, 4),
    (1, 256, 256, 16),
    (1, 512, 512, 8),
    (1, 2048, 512, 4),
    (1, 2, 256, 16),
    (2, 384, 768, 6),
]


def conv_block(p, x, filters, groups=8, channels_last=False):
    channels = x.shape[-1 if channels_last else 1]
    y = p.conv(x, p.weight(filters, channels, 5), p.weight(filters), padding=[2], channels_last=channels_last)
    return p.mish(p.group_norm(y, groups=groups, **affine(p, filters), channels_last=channels_last))


def policy_block(shape, p):
    batch, channels, filters, length = shape
    return conv_block(p, p.input(batch, channels, length), filters)


def film_residual(p, x, condition, filters):
    film = p.linear(p.mish(condition), p.weight(2 * filters, condition.shape[1]), p.weight(2 * filters))
    film = p.reshape(film, (-1, 2 * filters, 1))
    scale, shift = (p.slice(film, (x.shape[0], filters, 1), start=[0, first, 0]) for first in (0, filters))
    skip = x if x.shape[1] == filters else p.conv(x, p.weight(filters, x.shape[1], 1), p.weight(filters))
    return conv_block(p, conv_block(p, x, filters) * scale + shift, filters) + skip


for shape in POLICY_SHAPES:
    table.add("policy_{}x{}to{}x{}".format(*shape), partial(policy_block, shape))

table.add("conv_norm_mish", lambda p: conv_block(p, p.input(1, 64, 8), 128), dtypes=FLOATS)
table.add("conv_norm_mish_primes", lambda p: conv_block(p, p.input(3, 13, 7), 33, groups=3), dtypes=FLOATS)
table.add("conv_norm_mish_last", lambda p: conv_block(p, p.input(2, 9, 24), 32, channels_last=True))
table.add("conv_norm_mish_one_group", lambda p: conv_block(p, p.input(1, 32, 16), 512, groups=1))
table.add("conv_norm_mish_many_groups", lambda p: conv_block(p, p.input(2, 16, 8), 256, groups=256))
table.add("conv_norm_mish_generic", lambda p: conv_block(p, p.input(2, 8, 50), 16), dtypes=FLOATS)


@table.case(dtypes=FLOATS)
def conv_batch_norm_relu(p):
    def layer(x, **layout):
        y = p.conv(x, p.weight(6, 4, 3, 3), p.weight(6), padding=[1, 1], **layout)
        return p.relu(p.batch_norm(y, **statistics(p, 6), **affine(p, 6), **layout))

    return {"stream": layer(p.input(1, 4, 5, 5)), "generic": layer(p.input(2, 9, 9, 4), channels_last=True)}


@table.case()
def batch_norm_that_cannot_fold(p):
    x, weight = p.input(1, 4, 12), p.weight(4, 4, 3)
    return {
        "before_padding": p.conv(p.batch_norm(x, **statistics(p, 4), **affine(p, 4)), weight, padding=[1]),
        "weight_is_input": p.batch_norm(p.conv(x, p.input(4, 4, 3)), **statistics(p, 4)),
        "across_positions": p.batch_norm(p.conv(x, weight), **statistics(p, 10), channels_last=True),
    }


@table.case()
def grouped_transposed_conv_batch_norm(p):
    y = p.conv(p.input(2, 6, 5), p.weight(6, 3, 4), stride=[2], padding=[1], groups=2, transposed=True)
    return p.batch_norm(y, **statistics(p, 6), **affine(p, 6))


@table.case(dtypes=[F32, F16])
def transposed_conv_norm_silu(p):
    y = p.conv(p.input(1, 32, 8), p.weight(32, 32, 4), p.weight(32), stride=[2], padding=[1], transposed=True)
    return p.silu(p.group_norm(y, groups=4, **affine(p, 32)))


@table.case()
def conv_instance_norm(p):
    y = p.conv(p.input(2, 6, 5, 5), p.weight(12, 2, 3, 3), padding=[1, 1], groups=3)
    return p.leaky_relu(p.instance_norm(y, **affine(p, 12)), slope=0.2)


@table.case()
def conv_relu_pool(p):
    def features(side):
        return p.relu(p.conv(p.input(1, 3, side, side), p.weight(8, 3, 3, 3), p.weight(8)))

    return {
        "max": p.max_pool(features(13), window=[3, 3], stride=[2, 2], padding=[1, 1]),
        "global": p.reduce("mean", features(7), axes=[2, 3]),
    }


def linear_then(tail, p):
    """The same tail behind a linear layer of each family."""
    layers = {rows: p.linear(p.input(rows, 72), p.weight(200, 72), p.weight(200)) for rows in (5, 70)}
    return {f"rows_{rows}": tail(p, y) for rows, y in layers.items()}


LINEAR_TAILS = {
    "layer_norm": lambda p, y: p.gelu(p.layer_norm(y + p.input(*y.shape), **affine(p, 200))),
    "rms_norm": lambda p, y: p.rms_norm(y, scale=p.weight(200)) * p.input(y.shape[0], 1),
    "log_softmax": lambda p, y: p.softmax(y, axes=[-1], log=True),
    "max": lambda p, y: p.tanh(p.reduce("max", y, axes=[1]) / 4),
    "softmax_over_rows": lambda p, y: p.softmax(y, axes=[0]),
    "mean_square": lambda p, y: p.reduce("mean", y * y, axes=[0, 1]),
    "norm_and_its_input": lambda p, y: p.layer_norm(y) + y,
}
for name, tail in LINEAR_TAILS.items():
    table.add(f"linear_{name}", partial(linear_then, tail), dtypes=[F32, F16])


@table.case(dtypes=FLOATS, accuracy=Accuracy.NETWORK)
def film_residuals(p):
    condition = p.input(2, 37)
    return film_residual(p, film_residual(p, p.input(2, 2, 8), condition, 32), condition, 32)


@table.case(dtypes=FLOATS, accuracy=Accuracy.NETWORK)
def attention(p):
    def attend(length):
        q, k, v = (p.transpose(p.input(1, length, 2, 16), order=[0, 2, 1, 3]) for _ in range(3))
        mask = p.constant([[0 if j <= i else -1e4 for j in range(length)] for i in range(length)])
        shares = p.softmax(p.matmul(q, k, transpose_rhs=True) * 0.25 + mask, axes=[-1])
        return p.reshape(p.transpose(p.matmul(shares, v), order=[0, 2, 1, 3]), (1, length, 32))

    return {"short": attend(11), "long": attend(67)}


@table.case(accuracy=Accuracy.NETWORK)
def unet(p):
    sample, condition = p.input(1, 8, 2), p.input(1, 20)
    full = film_residual(p, p.transpose(sample, order=[0, 2, 1]), condition, 16)
    half = film_residual(p, p.conv(full, p.weight(16, 16, 3), stride=[2], padding=[1]), condition, 32)
    up = p.conv(half, p.weight(32, 16, 4), stride=[2], padding=[1], transposed=True)
    y = film_residual(p, p.concat(up, full, axis=1), condition, 16)
    return p.transpose(p.conv(y, p.weight(2, 16, 1), p.weight(2)), order=[0, 2, 1])
