"""Layers as networks combine them: a contraction with a prologue, a row op and an epilogue."""

from functools import partial

from cases.norms import affine, statistics
from cases.table import Table
from harness.accuracy import Accuracy
from harness.dtypes import BF16, F16, F32, FLOATS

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


def image_conv(p, x, filters, window=3, *, stride=1, groups=1, channels_last=False):
    """A conv with the padding that keeps the size."""
    channels = x.shape[-1 if channels_last else 1]
    weight = p.weight(filters, channels // groups, window, window)
    geometry = {"stride": [stride] * 2, "padding": [window // 2] * 2, "groups": groups}
    return p.conv(x, weight, **geometry, channels_last=channels_last)


def image_norm(p, x, channels_last=False):
    channels = x.shape[-1 if channels_last else 1]
    return p.batch_norm(x, **statistics(p, channels), **affine(p, channels), channels_last=channels_last)


def images(p, batch, channels, side, channels_last):
    return p.input(batch, side, side, channels) if channels_last else p.input(batch, channels, side, side)


def conv_then(tail, p):
    """The same tail behind a conv of each layout, with whole and with ragged vectors, and a depthwise one."""
    results = {}
    for last in (False, True):
        for label, channels, filters, side, groups in [
            ("even", 16, 24, 8, 1),
            ("odd", 5, 13, 7, 1),
            ("depthwise", 8, 8, 8, 8),
        ]:
            y = image_conv(p, images(p, 2, channels, side, last), filters, groups=groups, channels_last=last)
            results[label + "_last" * last] = tail(p, y, last)
    return results


def per_channel(p, y, last):
    return p.input(y.shape[-1]) if last else p.input(y.shape[1], 1, 1)


def given_norm(p, y, last):
    channels = y.shape[-1 if last else 1]
    given = {name: p.input(channels, within=(0.5, 2)) for name in ("mean", "variance", "scale", "shift")}
    return p.batch_norm(y, **given, channels_last=last)


def negative_variance(source, p, y, last):
    """Only that channel is NaN."""
    channels, declare = y.shape[-1 if last else 1], getattr(p, source)
    variance = declare(of=[-1 if channel == 3 else 1 for channel in range(channels)])
    return p.relu(p.batch_norm(y, mean=declare(channels), variance=variance, channels_last=last))


CONV_TAILS = {
    "bias_gelu": lambda p, y, last: p.gelu(y + per_channel(p, y, last)),
    "norm_residual_relu": lambda p, y, last: p.relu(image_norm(p, y, last) + p.input(*y.shape)),
    "given_norm": given_norm,
    "negative_variance": partial(negative_variance, "weight"),
    "given_negative_variance": partial(negative_variance, "input"),
    "gate_per_position": lambda p, y, last: y * (p.input(*y.shape[:3], 1) if last else p.input(*y.shape[2:])),
    "cast": lambda p, y, _: p.cast(p.silu(y), {F32: F16, F16: BF16, BF16: F32}[y.dtype]),
    "other_layout": lambda p, y, last: p.transpose(p.relu(y), order=[0, 3, 1, 2] if last else [0, 2, 3, 1]),
    "flatten": lambda p, y, _: p.reshape(p.hardswish(y), (2, -1)),
}
for name, tail in CONV_TAILS.items():
    table.add(f"tiled_conv_{name}", partial(conv_then, tail), dtypes=FLOATS)


@table.case(dtypes=FLOATS)
def tiled_matmul_epilogues(p):
    def layer(rows, depth):
        return p.linear(p.input(rows, depth), p.weight(40, depth), p.weight(40))

    both = layer(72, 24)
    return {
        "residual": p.gelu(layer(136, 48)) + p.input(136, 40),
        "transposed": p.transpose(p.tanh(layer(72, 48)), order=[1, 0]),
        "long_depth": p.relu(layer(24, 4104) + p.input(24, 1)),
        "before_activation": both,
        "after_activation": p.relu(both),
    }


def normed_conv(p, x, *arguments, channels_last=False, **options):
    return image_norm(p, image_conv(p, x, *arguments, channels_last=channels_last, **options), channels_last)


def bottleneck(p, x, width, stride, channels_last):
    layer = partial(normed_conv, p, channels_last=channels_last)
    y = p.relu(layer(p.relu(layer(x, width, 1)), width, 3, stride=stride))
    y = layer(y, 4 * width, 1)
    return p.relu(y + (x if x.shape == y.shape else layer(x, 4 * width, 1, stride=stride)))


def resnet(last, p):
    x = p.relu(normed_conv(p, images(p, 2, 3, 44, last), 16, 7, stride=2, channels_last=last))
    x = p.max_pool(x, window=[3, 3], stride=[2, 2], padding=[1, 1], channels_last=last)
    for width, stride in [(8, 1), (16, 2), (16, 1)]:
        x = bottleneck(p, x, width, stride, last)
    pooled = p.reduce("mean", x, axes=[1, 2] if last else [2, 3])
    return {"features": x, "classes": p.linear(pooled, p.weight(10, 64), p.weight(10))}


def inverted_residuals(last, p):
    layer, x = partial(normed_conv, p, channels_last=last), images(p, 2, 16, 12, last)
    for window, stride, filters in [(3, 1, 16), (5, 2, 20)]:
        y = p.clamp(layer(x, 48, 1), min=0.0, max=6.0)
        y = layer(p.hardswish(layer(y, 48, window, stride=stride, groups=48)), filters, 1)
        x = x + y if stride == 1 else y
    return x


def dense_layers(last, p):
    """Each layer reads all the earlier ones."""
    layer = partial(normed_conv, p, channels_last=last)
    features = [layer(images(p, 2, 16, 10, last), 16, 1)]
    for _ in range(4):
        joined = p.relu(p.concat(*features, axis=3 if last else 1))
        features.append(layer(joined, 8, 3))
    pooled = p.avg_pool(joined, window=[2, 2], stride=[2, 2], channels_last=last)
    return {"pooled": layer(pooled, 8, 1), "newest": features[-1]}


@table.case(dtypes=FLOATS, accuracy=Accuracy.NETWORK)
def convnext(p):
    """The residuals are written channels first, and the norms and products channels last."""
    x = p.conv(p.input(2, 3, 18, 18), p.weight(16, 3, 2, 2), stride=[2, 2])
    for _ in range(2):
        y = p.conv(x, p.weight(16, 1, 7, 7), padding=[3, 3], groups=16)
        y = p.layer_norm(p.transpose(y, order=[0, 2, 3, 1]))
        y = p.linear(p.gelu(p.linear(y, p.weight(32, 16))), p.weight(16, 32))
        x = x + p.transpose(y, order=[0, 3, 1, 2])
    return p.conv(x, p.weight(8, 16, 1, 1))


for build in (resnet, inverted_residuals, dense_layers):
    for suffix, last in [("", False), ("_last", True)]:
        table.add(build.__name__ + suffix, partial(build, last), dtypes=FLOATS, accuracy=Accuracy.NETWORK)


@table.case(dtypes=FLOATS, accuracy=Accuracy.NETWORK)
def activations_between_convs(p):
    """Each is wanted channels last by the next conv, and channels first by something else."""
    first = p.relu(image_conv(p, p.input(2, 8, 7, 7), 16))
    second = p.relu(image_conv(p, first, 13))
    third = image_conv(p, p.concat(first, second, axis=1), 24, 1)
    return {
        "also_an_output": first,
        "reshaped": p.reshape(second, (2, 13 * 49)),
        "sliced": image_conv(p, p.slice(third, (2, 8, 5, 7), start=[0, 8, 1, 0]), 8),
        "normalized": image_conv(p, p.group_norm(third, groups=3), 8),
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
