"""Normalisations."""

import torch

from ferrule.composites.reductions import moments
from ferrule.from_torch.ops.table import Call, Unavailable, translates
from ferrule.from_torch.tensors import describe
from ferrule.net import Value
from ferrule.net.extent import product
from ferrule.net.shapes import require

_STATISTIC = Unavailable("the statistics that a norm saves for training are not computed")


def _checked(epsilon: float) -> float:
    require(epsilon >= 0, f"the epsilon of a norm cannot be negative, got {epsilon}")
    return epsilon


def _statistics(call: Call, x: Value, epsilon: float) -> list[Value | Unavailable]:
    """The mean of each run of elements that is normalised, and the reciprocal of its deviation."""
    if not (call.is_used(1) or call.is_used(2)):
        return [_STATISTIC] * 2
    net, (shape, dtype) = call.net, describe(call.node.meta["val"][1])
    mean, variance = moments(net.reshape(x, (product(shape), -1)), [1])
    return [
        net.reshape(net.cast(net.detach(each), dtype), shape)
        for each in (mean, net.rsqrt(variance + epsilon))
    ]


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    _momentum: float,
    epsilon: float,
) -> tuple[Value | Unavailable, ...]:
    y = call.net.batch_norm(x, mean, variance, scale=scale, shift=shift, epsilon=_checked(epsilon))
    return y, _STATISTIC, _STATISTIC


@translates("_native_batch_norm_legit.no_stats")
def _untracked_batch_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    _training: bool,
    _momentum: float,
    epsilon: float,
) -> tuple[Value | Unavailable, ...]:
    """Without running statistics, PyTorch takes the batch's own in either mode."""
    net, channels = call.net, (-1,) + (1,) * (x.rank - 2)
    y = net.normalize(call.widen(x), [0, *range(2, x.rank)], _checked(epsilon), centered=True)
    if scale is not None:
        y *= net.reshape(call.widen(scale), channels)
    if shift is not None:
        y += net.reshape(call.widen(shift), channels)
    return call.promote(y), _STATISTIC, _STATISTIC


@translates("instance_norm")
def _instance_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value | None,
    variance: Value | None,
    use_input_statistics: bool,
    _momentum: float,
    epsilon: float,
    _cudnn: bool,
) -> Value:
    if mean is None or variance is None:
        return call.net.instance_norm(x, scale=scale, shift=shift, epsilon=_checked(epsilon))
    require(not use_input_statistics, "the norm is in training mode; call eval() on the model")
    return call.net.batch_norm(x, mean, variance, scale=scale, shift=shift, epsilon=_checked(epsilon))


@translates("group_norm")
def _group_norm(
    call: Call, x: Value, groups: int, scale: Value | None, shift: Value | None, epsilon: float, _cudnn: bool
) -> Value:
    return call.net.group_norm(x, groups, scale=scale, shift=shift, epsilon=_checked(epsilon))


@translates("native_group_norm")
def _native_group_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    _batch: int,
    _channels: int,
    _positions: int,
    groups: int,
    epsilon: float,
) -> tuple[Value | Unavailable, ...]:
    return _group_norm(call, x, groups, scale, shift, epsilon, False), *_statistics(call, x, epsilon)


@translates("layer_norm", "native_layer_norm")
def _layer_norm(
    call: Call,
    x: Value,
    shape: list[int],
    scale: Value | None,
    shift: Value | None,
    epsilon: float,
    _cudnn: bool = False,
) -> Value | tuple[Value | Unavailable, ...]:
    y = call.net.layer_norm(x, scale=scale, shift=shift, epsilon=_checked(epsilon), axis=-len(shape))
    return y if call.name == "layer_norm" else (y, *_statistics(call, x, epsilon))


@translates("rms_norm")
def _rms_norm(call: Call, x: Value, shape: list[int], scale: Value | None, epsilon: float | None) -> Value:
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    return call.net.rms_norm(x, scale=scale, epsilon=_checked(epsilon), axis=-len(shape))
