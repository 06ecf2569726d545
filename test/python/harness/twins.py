"""What each `net` op means, in float64 PyTorch.

A twin's keyword-only parameters are the op's clauses, in the order of its assembly format.
"""

import math

import torch
import torch.nn.functional as F

from philox import uniform

UNARY = {
    "abs": torch.abs,
    "ceil": torch.ceil,
    "clamp": lambda x, *, min=-math.inf, max=math.inf: x.clamp(min, max),
    "cos": torch.cos,
    "detach": torch.detach,
    "elu": lambda x, *, alpha=1.0: F.elu(x, alpha),
    "erf": torch.erf,
    "exp": torch.exp,
    "expm1": torch.expm1,
    "floor": torch.floor,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "leaky_relu": lambda x, *, slope=0.01: F.leaky_relu(x, slope),
    "log": torch.log,
    "log1p": torch.log1p,
    "mish": F.mish,
    "neg": torch.neg,
    "reciprocal": torch.reciprocal,
    "relu": F.relu,
    "round": torch.round,
    "rsqrt": torch.rsqrt,
    "sigmoid": torch.sigmoid,
    "sign": lambda x: torch.where(x.isnan(), x, x.sign()),  # PyTorch's sign of NaN is 0
    "silu": F.silu,
    "sin": torch.sin,
    "softplus": lambda x: F.softplus(x, threshold=100),  # the default, 20, is off by 2e-9
    "sqrt": torch.sqrt,
    "tan": torch.tan,
    "tanh": torch.tanh,
}

TWINS = UNARY | {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "pow": torch.pow,
    "copysign": torch.copysign,
    "max": torch.maximum,
    "min": torch.minimum,
    "rem": torch.fmod,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "shl": torch.bitwise_left_shift,
    "shr": torch.bitwise_right_shift,
    "compare": lambda comparison, a, b: getattr(torch, comparison)(a, b),
    "select": torch.where,
    "cast": lambda x, dtype, *, relaxed=False: x if relaxed else dtype.round(x),
    "reshape": torch.reshape,
    "broadcast": torch.broadcast_to,
    "transpose": lambda x, *, order: x.permute(order),
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "gather": lambda table, indices, *, axis: table[(slice(None),) * (axis % table.ndim) + (indices.long(),)],
    "linear": F.linear,
}


def twin(function):
    TWINS[function.__name__.rstrip("_")] = function
    return function


# Views


@twin
def slice_(x, shape, *, start, step=None):
    for axis, (size, first, stride) in enumerate(zip(shape, start, step or [1] * x.ndim, strict=True)):
        x = x.index_select(axis, first + stride * torch.arange(size))
    return x


@twin
def pad(x, *, low, high, value=0.0):
    """Pads the last `len(low)` dimensions."""
    return F.pad(
        x, [count for pair in zip(low[::-1], high[::-1], strict=True) for count in pair], value=value
    )


@twin
def remap(x, shape, *, by, outside=0.0):
    grid = torch.meshgrid([torch.arange(size) for size in shape], indexing="ij")
    index = torch.stack([torch.as_tensor(position).expand(shape) for position in by(*grid)], -1)
    sizes = torch.tensor(x.shape)
    inside = ((index >= 0) & (index < sizes)).all(-1)
    return torch.where(inside, x[(index % sizes).unbind(-1)], outside)


# Contractions


@twin
def contract(a, a_map, b, b_map, shape, *, over):
    space = (*shape, *over)
    return (remap(a, space, by=a_map) * remap(b, space, by=b_map)).reshape(*shape, -1).sum(-1)


@twin
def quantize(x, dtype):
    if dtype.torch_type.is_floating_point:
        largest = torch.finfo(dtype.torch_type).max
        return dtype.round(x.detach().clamp(-largest, largest))
    bounds = torch.iinfo(dtype.torch_type)
    return dtype.round(x.detach().round().clamp(bounds.min, bounds.max).nan_to_num(0))


@twin
def matmul(a, b, *, transpose_lhs=False, transpose_rhs=False, precision=None):  # noqa: ARG001
    return (a.mT if transpose_lhs else a) @ (b.mT if transpose_rhs else b)


def _in_layout(channels_last, function, x):
    """Applies a function that takes and gives channels first."""
    return function(x.movedim(-1, 1)).movedim(1, -1) if channels_last else function(x)


@twin
def conv(
    x, weight, bias=None, *, stride=1, padding=None, padding_end=None, dilation=1,
    channels_last=False, groups=1, transposed=False, output_padding=0,
):  # fmt: skip
    rank = x.ndim - 2
    before = torch.tensor(padding or [0] * rank)
    after = torch.tensor(padding_end) if padding_end else before
    # PyTorch pads both ends alike, so the difference is added, or trimmed, apart.
    shared = torch.minimum(before, after)
    rest = torch.stack([before, after]) - shared
    options = {"stride": stride, "padding": shared.tolist(), "dilation": dilation, "groups": groups}

    def gather(x):
        low, high = rest.tolist()
        return getattr(F, f"conv{rank}d")(pad(x, low=low, high=high), weight, bias, **options)

    def scatter(x):
        low, high = (-rest).tolist()
        y = getattr(F, f"conv_transpose{rank}d")(x, weight, bias, output_padding=output_padding, **options)
        return pad(y, low=low, high=high)

    return _in_layout(channels_last, scatter if transposed else gather, x)


# Pools


@twin
def max_pool(
    x, *, window, stride, padding=0, padding_end=None, dilation=1, channels_last=False, ceil_mode=False
):
    def pool(x):
        native = getattr(F, f"max_pool{len(window)}d")
        if not padding_end:
            return native(x, window, stride, padding, dilation, ceil_mode=ceil_mode)
        assert not ceil_mode, "PyTorch has no such pool"
        return native(pad(x, low=padding, high=padding_end, value=-math.inf), window, stride, 0, dilation)

    return _in_layout(channels_last, pool, x)


@twin
def avg_pool(
    x, *, window, stride, padding=0, padding_end=None, dilation=1,
    channels_last=False, ceil_mode=False, count_padding=False,
):  # fmt: skip
    def window_sums(x):
        channels = x.shape[1]
        geometry = {"stride": stride, "padding": padding, "padding_end": padding_end, "dilation": dilation}
        return conv(x, x.new_ones(channels, 1, *window), groups=channels, **geometry)

    def pool(x):
        if not padding_end and dilation == 1:
            return getattr(F, f"avg_pool{len(window)}d")(x, window, stride, padding, ceil_mode, count_padding)
        assert not ceil_mode, "PyTorch has no such pool"
        return window_sums(x) / (math.prod(window) if count_padding else window_sums(torch.ones_like(x)))

    return _in_layout(channels_last, pool, x)


# Row ops


def _map_rows(function, x, axes):
    """Applies a function of the last dimension, which keeps its size, along `axes`."""
    last = list(range(-len(axes), 0))
    rows = x.movedim(axes, last)
    return function(rows.flatten(last[0])).reshape(rows.shape).movedim(last, axes)


@twin
def reduce(kind, x, *, axes, keep_dims=False, first=False):
    dtype = x.dtype
    for axis in sorted(axes, key=lambda axis: -(axis % x.ndim)):  # so that the outermost axis breaks a tie
        if first:
            x = getattr(torch, kind)(x, axis, keepdim=True).values
        else:
            x = getattr(torch, {"max": "amax", "min": "amin"}.get(kind, kind))(x, axis, keepdim=True)
    return (x if keep_dims else x.squeeze(axes)).to(dtype)


@twin
def softmax(x, *, axes, log=False, safe=False):
    def share(rows):
        is_hidden = safe & (rows == -math.inf).all(-1, keepdim=True)
        rows = rows.masked_fill(is_hidden, 0)
        return rows.log_softmax(-1) if log else rows.softmax(-1).masked_fill(is_hidden, 0)

    return _map_rows(share, x, axes)


@twin
def scan(kind, x, *, axes, reverse=False):
    running = getattr(torch, f"cum{kind}")(x.flip(axes) if reverse else x, axes[0])
    running = (running.values if kind in ("max", "min") else running).to(x.dtype)
    return running.flip(axes) if reverse else running


@twin
def norm_statistics(x, *, axes):
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return torch.stack([mean, torch.zeros_like(mean), variance], -1)


def share_heads(x, queries):
    """Keys or values with a head for each head of the `queries`, which is a shape."""
    for axis, heads in enumerate(queries[:-2]):
        x = x.repeat_interleave(heads // x.shape[axis], axis)
    return x


@twin
def normalize(x, *, axes, epsilon, centered=False):
    norm = F.layer_norm if centered else F.rms_norm
    return _map_rows(lambda rows: norm(rows, rows.shape[-1:], eps=epsilon), x, axes)


# Indices


@twin
def scatter(table, indices, updates, *, axis, combine=None):
    table, updates, indices = table.movedim(axis, 0), updates.movedim(axis, 0), indices % table.shape[axis]
    if combine:
        places = indices.long().reshape(-1, *[1] * (table.ndim - 1)).expand_as(updates)
        kind = {"max": "amax", "min": "amin"}.get(combine, combine)
        return table.scatter_reduce(0, places, updates, kind).movedim(0, axis)
    last = {place: writer for writer, place in enumerate(indices.tolist())}
    return table.index_copy(0, torch.tensor(list(last)), updates[list(last.values())]).movedim(0, axis)


@twin
def argmax(x, *, axis, smallest=False, last=False):
    place = (torch.argmin if smallest else torch.argmax)(x.flip(axis) if last else x, axis, keepdim=True)
    return x.shape[axis] - 1 - place if last else place


@twin
def argsort(x, *, axis, descending=False, count=None):
    return x.argsort(dim=axis, descending=descending, stable=True).narrow(axis, 0, count or x.shape[axis])


@twin
def search(sorted_list, values):
    return torch.searchsorted(sorted_list, values, out_int32=True)


@twin
def reduce_bags(kind, table, indices, begins, ends, *, axis):
    rows = table.movedim(axis, 0)[indices.long()]
    bags = [reduce(kind, rows[begin:end], axes=[0]) for begin, end in zip(begins, ends, strict=True)]
    return torch.stack(bags).movedim(0, axis)


@twin
def ordinal(x):
    size = x.float().abs().view(torch.int32)
    return torch.where(x < 0, -size, size).masked_fill(x.isnan(), 2**31 - 1)


# Norms


def _affine(x, scale, shift):
    x = x if scale is None else x * scale
    return x if shift is None else x + shift


def _channel_norm(norm, x, scale, shift, channels_last):
    def scaled(x):
        return _affine(norm(x.contiguous()).movedim(1, -1), scale, shift).movedim(-1, 1)

    return _in_layout(channels_last, scaled, x)


@twin
def batch_norm(x, *, mean, variance, scale=None, shift=None, epsilon=1e-5, channels_last=False):
    def standardized(x):  # F.batch_norm has no gradient for its statistics
        return ((x.movedim(1, -1) - mean) / (variance + epsilon).sqrt()).movedim(-1, 1)

    return _channel_norm(standardized, x, scale, shift, channels_last)


@twin
def group_norm(x, *, groups, scale=None, shift=None, epsilon=1e-5, channels_last=False):
    return _channel_norm(lambda x: F.group_norm(x, groups, eps=epsilon), x, scale, shift, channels_last)


@twin
def instance_norm(x, *, scale=None, shift=None, epsilon=1e-5, channels_last=False):
    return _channel_norm(lambda x: F.instance_norm(x, eps=epsilon), x, scale, shift, channels_last)


@twin
def layer_norm(x, *, scale=None, shift=None, epsilon=1e-5, axis=-1):
    return _affine(F.layer_norm(x, x.shape[axis:], eps=epsilon), scale, shift)


@twin
def rms_norm(x, *, scale=None, shift=None, epsilon=1e-5, axis=-1):
    return _affine(F.rms_norm(x, x.shape[axis:], eps=epsilon), scale, shift)


# Random numbers


@twin
def random(generator, shape, *, stream):
    return uniform(shape, *generator.tolist(), stream).double()


@twin
def dropout(x, numbers, *, rate):
    return x * (numbers >= rate) / (1 - rate)
