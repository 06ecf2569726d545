"""Losses over classes. A class is picked by a comparison, whose gradient needs no scatter."""

import math

import numpy as np

from ferrule.composites.axes import along, replaced
from ferrule.from_torch.ops.table import Call
from ferrule.net import DType, Value
from ferrule.net.shapes import require

_NONE, _MEAN = 0, 1


def cross_entropy(
    call: Call, x: Value, target: Value, weight: Value | None, reduction: int, ignored: int, smoothing: float
) -> Value:
    net, axis = call.net, _class_axis(x)
    logs = net.softmax(call.widen(x), [axis], log=True)
    if not target.dtype.is_float:
        return nll_loss(call, logs, target, weight, reduction, ignored, smoothing)
    shares = call.widen(target)
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / x.shape[axis]
    losses = -net.reduce("sum", _weighted(call, logs, weight) * shares, [axis])
    return _reduced(call, losses, reduction, net.size(losses.size, DType.f32))


def nll_loss(
    call: Call,
    logs: Value,
    target: Value,
    weight: Value | None,
    reduction: int,
    ignored: int,
    smoothing: float = 0,
) -> Value:
    net, axis = call.net, _class_axis(logs)
    classes = int(logs.shape[axis])
    if (known := call.known.get(target)) is not None:
        exists = (known == ignored) | ((known >= 0) & (known < classes))
        require(bool(exists.all()), f"a target is out of range for {classes} classes")
    target = net.reshape(target, replaced(logs.shape, axis, 1))
    counts = net.compare("ne", target, ignored)
    chosen = net.compare("eq", target, along(logs, axis, np.arange(classes), target.dtype)) & counts
    logs = _weighted(call, call.widen(logs), weight)
    terms = net.select(chosen, logs, 0)
    if smoothing:
        terms = terms * (1 - smoothing) + net.select(counts, logs, 0) * (smoothing / classes)
    # PyTorch raises an error for a class that does not exist. Here it shows as NaN, like any such index.
    is_wrong = counts & (net.compare("lt", target, 0) | net.compare("ge", target, classes))
    losses = net.select(is_wrong, math.nan, -net.reduce("sum", terms, [axis], keep_dims=True))
    shares = call.widen(counts) if weight is None else _weighted(call, call.widen(chosen), weight)
    return _reduced(call, losses, reduction, net.reduce("sum", shares, range(shares.rank)))


def _class_axis(x: Value) -> int:
    return min(x.rank - 1, 1)


def _weighted(call: Call, x: Value, weight: Value | None) -> Value:
    if weight is None:
        return x
    return x * call.net.reshape(call.widen(weight), replaced([1] * x.rank, _class_axis(x), -1))


def _reduced(call: Call, losses: Value, reduction: int, count: Value) -> Value:
    if reduction != _NONE:
        losses = call.net.reduce("sum", losses, range(losses.rank))
    return call.net.reshape(call.promote(losses / count if reduction == _MEAN else losses), call.shape)
