"""Translators for ops whose usual translation has the right value, but would have another gradient."""

import math
from collections.abc import Callable
from typing import Any

from ferrule.composites.axes import narrow
from ferrule.errors import ModelError
from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.ops.reductions import Dims, axes_of
from ferrule.from_torch.ops.table import Call, Translator, enter_into
from ferrule.net import Operand, Value
from ferrule.net.shapes import require
from ferrule.training import losses

FOR_TRAINING: dict[str, Callable[..., Any]] = {}


def translates(*names: str) -> Callable[[Translator], Translator]:
    return enter_into(FOR_TRAINING, *names)


translates("cross_entropy_loss")(losses.cross_entropy)
translates("nll_loss", "nll_loss_nd", "nll_loss2d")(losses.nll_loss)


# PyTorch's bounds on the logarithms of a binary cross-entropy, and on the divisor of its slope.
_LEAST_LOG, _LEAST_DIVISOR = -100, 1e-12


@translates("binary_cross_entropy")
def _binary_cross_entropy(call: Call, x: Value, target: Value, weight: Value | None, reduction: int) -> Value:
    """The slope is not that of the bounded logarithms, so a confident mistake still has one."""
    net, x, target = call.net, call.widen(x), call.widen(target)
    held = net.detach(x)
    yes, no = net.max(net.log(held), _LEAST_LOG), net.max(net.log1p(-held), _LEAST_LOG)
    slope = (held - net.detach(target)) / net.max(held * (1 - held), _LEAST_DIVISOR)
    terms = (target - 1) * no - target * yes + slope * (x - held)
    if weight is not None:
        terms *= net.detach(call.widen(weight))
    if kind := (None, "mean", "sum")[reduction]:
        terms = net.reduce(kind, terms, range(terms.rank))
    return call.promote(terms)


def _as_usual(call: Call, *arguments: Any) -> Any:
    return TRANSLATORS[str(call.node.target)](call, *arguments)


def _detached_where(condition: Value, x: Value) -> Value:
    return x.builder.select(condition, x.builder.detach(x), x)


@translates("detach")
def _detach(call: Call, x: Value) -> Value:
    return call.net.detach(x)


@translates("clamp", "clamp.Tensor", "hardtanh")
def _clamp(call: Call, x: Value, low: Operand | None, high: Operand | None) -> Value:
    """An element that equals a bound has a gradient in `clamp`, and none in `hardtanh`."""
    net, x = call.net, call.promote(x)
    for given, beyond in zip(
        (low, high), ("le", "ge") if call.name == "hardtanh" else ("lt", "gt"), strict=True
    ):
        if given is not None:
            bound = call.promote(given)
            x = net.select(net.compare(beyond, x, bound) | net.compare("ne", bound, bound), bound, x)
    return x


@translates("div.Tensor_mode", "div.Scalar_mode")
def _div(call: Call, a: Operand, b: Operand, rounding: str | None) -> Value:
    """A rounded quotient has no gradient, even where the divisor is 0."""
    quotient: Value = _as_usual(call, a, b, rounding)
    return call.net.detach(quotient) if rounding and quotient.dtype.is_float else quotient


@translates("fake_quantize_per_tensor_affine_cachemask", "fake_quantize_per_channel_affine_cachemask")
@translates("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def _fake_quantize(call: Call, x: Value, *parameters: Any) -> tuple[Value, Value]:
    """The gradient passes straight through the rounding, except where the result is clamped."""
    net = call.net
    y, is_inside = _as_usual(call, net.detach(x), *parameters)
    return net.detach(y) + net.select(is_inside, x - net.detach(x), 0), is_inside


@translates("_fake_quantize_learnable_per_tensor_affine", "_fake_quantize_learnable_per_channel_affine")
def _learnable_fake_quantize(_call: Call, *_arguments: Any) -> Value:
    raise ModelError("the gradients of a learnable scale and zero point are not supported")


@translates("_to_copy", "copy")
def _convert(call: Call, *arguments: Any) -> Value:
    require(not call.dtype.is_float8, "in training, nothing can be converted to float8")
    result: Value = _as_usual(call, *arguments)
    return result


@translates("max.dim", "min.dim")
def _extreme_with_position(call: Call, x: Value, dim: int, keepdim: bool) -> tuple[Value, Value]:
    extreme, position = _as_usual(call, x, dim, keepdim)
    if x.dtype.is_float:
        extreme = call.net.reshape(call.net.reduce(call.name, x, axes_of(x, dim), first=True), call.shape)
    return extreme, position


@translates(*(f"adaptive_max_pool{count}d" for count in (1, 2, 3)))
def _adaptive_max_pool(call: Call, x: Value, sizes: list[int]) -> tuple[Value, Any]:
    y, positions = _as_usual(call, x, sizes)
    axes = range(x.rank - int(call.name[-2]), x.rank)
    is_even = all(x.shape[axis] % y.shape[axis] == 0 for axis in axes)
    require(is_even, "in training, the sizes of the result must divide those of the input")
    if all(y.shape[axis] == 1 for axis in axes):
        y = call.net.reduce("max", x, axes, keep_dims=True, first=True)
    return y, positions


def _without_gradient_at_zero(call: Call, x: Value, dims: Dims, *arguments: Any) -> Value:
    """A root has no derivative at 0, where PyTorch takes 0."""
    axes = axes_of(x, dims)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    is_zero = call.net.compare("eq", call.net.reshape(_as_usual(call, x, *arguments), kept), 0)
    result: Value = _as_usual(call, _detached_where(is_zero, x), *arguments)
    return result


@translates("linalg_vector_norm")
def _norm(call: Call, x: Value, order: float, dims: Dims, *keepdim_dtype: object) -> Value:
    require(order >= 1 or math.isinf(order), "in training, the order must be at least 1")
    return _without_gradient_at_zero(call, x, dims, order, dims, *keepdim_dtype)


@translates("std.correction")
def _deviation(call: Call, x: Value, dims: Dims, correction: float | None, keepdim: bool) -> Value:
    return _without_gradient_at_zero(call, x, dims, dims, correction, keepdim)


@translates("var_mean.correction")
def _variance_and_mean(call: Call, x: Value, dims: Dims, *arguments: Any) -> tuple[Value, Value]:
    """Both come of the statistics that a norm beside them takes too, so its running ones cost no pass."""
    variance, mean = _as_usual(call, x, dims, *arguments)
    if axes := axes_of(x, dims):
        statistics = call.net.norm_statistics(x, axes)
        mean = call.promote(narrow(statistics, -1, 0, 1) + narrow(statistics, -1, 1, 1))
    return variance, call.net.reshape(mean, variance.shape)


@translates("embedding")
def _embedding(
    call: Call, table: Value, indices: Value, padding: int, by_frequency: bool, _sparse: bool
) -> Value:
    require(not by_frequency, "scale_grad_by_freq is not supported")
    rows: Value = _as_usual(call, table, indices)
    if padding < 0:
        return rows
    return _detached_where(
        call.net.reshape(call.net.compare("eq", indices, padding), (*indices.shape, 1)), rows
    )
