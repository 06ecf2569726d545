"""Convolutions, pools and norms."""

import math
from collections.abc import Sequence
from typing import Any

import onnx

from ferrule.composites.reductions import moments
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.tensors import Tensor
from ferrule.from_onnx.windows import indices_of_maxima
from ferrule.net import DType, Size, Value, shapes
from ferrule.net.extent import is_static, maximum
from ferrule.net.shapes import require

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _halves(totals: Sequence[Size], auto_pad: str) -> list[Size]:
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if auto_pad == "SAME_UPPER" else larger + smaller


def _geometry(n: Node, x: Value, window: Sequence[int]) -> dict[str, Any]:
    """The stride, dilation and padding of a convolution or a pool."""
    count = len(window)
    stride, dilation = n.attribute("strides", [1] * count), n.attribute("dilations", [1] * count)
    pads, auto_pad = n.attribute("pads", [0] * 2 * count), n.choice("auto_pad", _AUTO_PADS)
    require(auto_pad == "NOTSET" or not any(pads), "it has both pads and auto_pad")
    reach = [(taps - 1) * step + 1 for taps, step in zip(window, dilation, strict=True)]
    columns = list(zip(x.shape[2:], stride, reach, strict=True))
    if n.op == "ConvTranspose":
        same = [size * step for size, step, _ in columns] if auto_pad.startswith("SAME") else None
        if wanted := n.attribute("output_shape", same):
            extra = n.attribute("output_padding", [0] * count)
            whole = [(size - 1) * step + span for size, step, span in columns]
            totals = [int(size + more - goal) for size, more, goal in zip(whole, extra, wanted, strict=True)]
            # A result larger than the input spreads to is extended at its end.
            pads = _halves([max(total, 0) for total in totals], auto_pad)
            pads[count:] = [min(end, total) for end, total in zip(pads[count:], totals, strict=True)]
            require(min(totals) >= -1, "an output_shape so far beyond the input's reach is not supported")
    elif auto_pad.startswith("SAME"):
        pads = _halves(
            [maximum((size - 1) // step * step + span - size, 0) for size, step, span in columns], auto_pad
        )
    return {"stride": stride, "dilation": dilation, "padding": pads[:count], "padding_end": pads[count:]}


def _padded(x: Value, geometry: dict[str, Any], fill: float = 0) -> tuple[Value, dict[str, Any]]:
    """An op's padding must be numbers, so padding that varies with the sizes is added to `x` instead."""
    low, high = geometry["padding"], geometry["padding_end"]
    if is_static([*low, *high]):
        return x, geometry
    none = [0] * len(low)
    return x.builder.pad(x, [0, 0, *low], [0, 0, *high], fill), geometry | {
        "padding": none,
        "padding_end": none,
    }


def _conv(n: Node) -> Value:
    return convolve(n, n.value(0), n.value(1), n.optional(2))


def convolve(n: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    """With the node's attributes."""
    window = [*map(int, weight.shape[2:])]
    require(n.attribute("kernel_shape", window) == window, "kernel_shape differs from the weight's shape")
    x, geometry = _padded(x, _geometry(n, x, window))
    if n.op == "ConvTranspose":
        # Output padding and padding at the end cancel each other.
        extra = n.attribute("output_padding", [0] * len(window))
        trims = [end - more for end, more in zip(geometry["padding_end"], extra, strict=True)]
        geometry["padding_end"] = [max(trim, 0) for trim in trims]
        geometry |= {"transposed": True, "output_padding": [max(-trim, 0) for trim in trims]}
    return n.b.conv(x, weight, bias, groups=n.attribute("group"), **geometry)


def _pool_options(n: Node, x: Value) -> dict[str, Any]:
    window = n.attribute("kernel_shape")
    ceil_mode, auto_pad, geometry = n.flag("ceil_mode"), n.attribute("auto_pad"), _geometry(n, x, window)
    if ceil_mode and auto_pad == "VALID":
        # The standard's formula drops a window that overhangs, and its shape inference keeps it.
        windows = shapes.windows(x, window, channels_last=False, **geometry)
        agree = all(w.count(ceil_mode=True) == w.count() for w in windows)
        require(agree, "the size is ambiguous with auto_pad = VALID and ceil_mode together")
    return {"window": window, "ceil_mode": ceil_mode and auto_pad == "NOTSET", **geometry}


def _max_pool(n: Node) -> list[Tensor]:
    x, is_column_major = n.value(0), n.flag("storage_order")
    options = _pool_options(n, x)
    padded, rest = _padded(n.b.cast(x, DType.f32) if x.dtype.is_byte else x, options, -math.inf)
    y = n.b.max_pool(padded, **rest)
    y = n.b.quantize(y, x.dtype) if x.dtype.is_byte else y
    return [y, indices_of_maxima(x, y.shape, options, is_column_major)] if n.wants(1) else [y]


def average_pool(n: Node, x: Value) -> Value:
    count_padding, options = n.flag("count_include_pad"), _pool_options(n, x)
    # For a window that overhangs the padding, the standard defers to PyTorch, which has no dilation.
    ambiguous = count_padding and options["ceil_mode"] and max(options["dilation"]) > 1
    require(
        not ambiguous, "the divisor is ambiguous with dilations, ceil_mode and count_include_pad together"
    )
    padded, rest = _padded(x, options)
    y = n.b.avg_pool(padded, count_padding=count_padding, **rest)
    if padded is x or count_padding:
        return y
    ones, _ = _padded(n.b.broadcast(n.b.constant(1, DType.f32), (1, 1, *x.shape[2:])), options)
    return n.b.cast(n.b.cast(y, DType.f32) / n.b.avg_pool(ones, **rest), x.dtype)


def _lp_pool(n: Node) -> Value:
    x, p = n.value(0), n.attribute("p")
    options = _pool_options(n, x)
    require(not options["ceil_mode"], "ceil_mode is not supported")
    powers, rest = _padded(n.b.abs(n.b.cast(x, DType.f32)) ** p, options)
    mean = n.b.avg_pool(powers, count_padding=True, **rest)
    return n.b.cast((mean * math.prod(options["window"])) ** (1 / p), x.dtype)


def _lrn(n: Node) -> Value:
    x, size = n.value(0), n.attribute("size")
    wide = n.b.reshape(n.b.cast(x, DType.f32), (*x.shape[:2], -1))
    by = f"(n, c, p, t) -> (n, c + t - {(size - 1) // 2}, p)"
    mean = n.b.reduce("mean", n.b.remap(wide * wide, by, (*wide.shape, size)), [-1])
    y = wide / (n.attribute("bias") + n.attribute("alpha") * mean) ** n.attribute("beta")
    return n.b.cast(n.b.reshape(y, x.shape), x.dtype)


def _batch_norm(n: Node) -> list[Tensor]:
    """Training mode, which uses the batch's own moments, is also how exporters standardise a weight."""
    b, momentum, epsilon = n.b, n.attribute("momentum"), n.attribute("epsilon")
    x, scale, shift, mean, variance = n.values()
    batch = x if x.rank > 1 else b.reshape(x, (-1, 1))
    running: list[Tensor] = []
    if n.flag("training_mode"):
        own = [b.reshape(moment, [-1]) for moment in moments(batch, [0, *range(2, batch.rank)])]
        for old, new in zip((mean, variance), own, strict=True):
            running.append(b.cast(b.cast(old, DType.f32) * momentum + new * (1 - momentum), old.dtype))
        mean, variance = own
    y = b.batch_norm(batch, mean, variance, scale=scale, shift=shift, epsilon=epsilon)
    return [b.reshape(y, x.shape), *running]


def _mean_variance_norm(n: Node) -> Value:
    """The variance comes from the deviations. The mean square less the squared mean would cancel."""
    x = n.value(0)
    mean, variance = moments(x, n.attribute("axes") or range(x.rank))
    deviation = n.b.sqrt(variance) + n.attribute("epsilon", 1e-9)
    return n.b.cast((n.b.cast(x, DType.f32) - mean) / deviation, x.dtype)


def _unless_all(n: Node, index: int, neutral: float) -> Value | None:
    known = n.known(index)
    return None if known is not None and (known == neutral).all() else n.optional(index)


def _instance_norm(n: Node) -> Value:
    """Exporters write a group norm as an instance norm with a scale of one, between two reshapes."""
    scale, shift = _unless_all(n, 1, 1), _unless_all(n, 2, 0)
    return n.b.instance_norm(n.value(0), scale=scale, shift=shift, epsilon=n.attribute("epsilon"))


def _group_norm(n: Node) -> Value:
    n.choice("stash_type", (onnx.TensorProto.FLOAT,))
    x, groups = n.value(0), n.attribute("num_groups")
    scale, shift = n.value(1), n.value(2)
    if n.version < 21:  # The parameters had one value for each group.
        columns = (n.b.reshape(parameter, (groups, 1)) for parameter in (scale, shift))
        scale, shift = (n.b.reshape(n.b.broadcast(c, (groups, x.shape[1] // groups)), [-1]) for c in columns)
    return n.b.group_norm(x, groups, scale=scale, shift=shift, epsilon=n.attribute("epsilon"))


def _row_norm(n: Node) -> list[Tensor]:
    n.choice("stash_type", (onnx.TensorProto.FLOAT,))
    x, scale, shift, epsilon = n.value(0), n.value(1), n.optional(2), n.attribute("epsilon")
    axis = shapes.axis(n.attribute("axis"), x.rank)
    norm = n.b.layer_norm if n.op == "LayerNormalization" else n.b.rms_norm
    if all(p is None or (p.shape, p.dtype) == (x.shape[axis:], x.dtype) for p in (scale, shift)):
        y = norm(x, scale=scale, shift=shift, epsilon=epsilon, axis=axis)
    else:
        y = n.b.cast(norm(x, epsilon=epsilon, axis=axis), scale.dtype) * n.b.broadcast(scale, x.shape)
        y = y if shift is None else y + n.b.broadcast(shift, x.shape)
    if n.output_count == 1:
        return [y]
    mean, variance = moments(x, range(axis, x.rank))
    return [y, mean, n.b.rsqrt(variance + epsilon)]


TRANSLATORS: dict[str, Translator] = {
    "AveragePool": lambda n: average_pool(n, n.value(0)),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "ConvTranspose": _conv,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _row_norm,
    "LpPool": _lp_pool,
    "LRN": _lrn,
    "MaxPool": _max_pool,
    "MeanVarianceNormalization": _mean_variance_norm,
    "RMSNormalization": _row_norm,
}
