"""Reductions, running sums and softmax."""

from collections.abc import Callable, Sequence

import numpy as np

from ferrule.from_onnx.indexing import along
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Builder, DType, Value, shapes
from ferrule.net.shapes import require

Reducer = Callable[[Builder, Value, Sequence[int]], Value]

_EXACT_IN_F32 = 2**24


def _total(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b.reduce("sum", x, axes, keep_dims=True)


def _log_sum_exp(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """The largest term is kept out of the sum, where it would swallow the small ones."""
    largest = b.reduce("max", x, axes, keep_dims=True)
    top = b.compare("eq", x, largest)
    ties = _total(b, b.cast(top, x.dtype), axes) - 1
    return largest + b.log1p(_total(b, b.select(top, 0, b.exp(x - largest)), axes) + ties)


_KINDS = {f"Reduce{kind.title()}": kind for kind in ("sum", "mean", "prod", "max", "min")}
_FORMULAS: dict[str, Reducer] = {
    "ReduceL1": lambda b, x, axes: _total(b, b.abs(x), axes),
    "ReduceL2": lambda b, x, axes: b.sqrt(_total(b, x * x, axes)),
    "ReduceLogSum": lambda b, x, axes: b.log(_total(b, x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceSumSquare": lambda b, x, axes: _total(b, x * x, axes),
}


def _without(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _reduced_axes(n: Node, rank: int) -> list[int]:
    default = [] if n.flag("noop_with_empty_axes") else range(rank)
    return shapes.axes(n.ints(1, n.attribute("axes", ())) or default, rank)


def _log(n: Node) -> Value:
    """The logarithm of a sum of exponentials is taken from the exponents, since the sum has lost digits."""
    x, total = n.value(0), n.maker(0, "ReduceSum")
    exp = total and total.maker(0, "Exp")
    if total is None or exp is None:
        return n.b.log(x)
    exponents = n.b.cast(exp.value(0), DType.f32)
    y = _log_sum_exp(n.b, exponents, _reduced_axes(total, exponents.rank))
    return n.b.reshape(n.b.cast(y, x.dtype), x.shape)


def _log_softmax(n: Node) -> Value:
    """A probability near 1 has lost its digits, so its logarithm is taken from the sum of the others."""
    x, axes = n.value(0), [n.attribute("axis")]
    y = n.b.softmax(n.b.cast(x, DType.f32), axes, log=True)
    dominant = n.b.compare("gt", y, -0.5)
    others = _total(n.b, n.b.select(dominant, 0, n.b.exp(y)), axes)
    return n.b.cast(n.b.select(dominant, n.b.log1p(-others), y), x.dtype)


def _reduce(n: Node) -> Value:
    x, keep = n.value(0), n.flag("keepdims")
    axes = _reduced_axes(n, x.rank)
    require(not x.dtype.is_integer, "integers are not supported")
    if n.op in _KINDS:
        wide = x if x.dtype.is_float else n.b.cast(x, DType.f32)
        return n.b.cast(n.b.reduce(_KINDS[n.op], wide, axes, keep_dims=keep), x.dtype)
    y = n.b.cast(_FORMULAS[n.op](n.b, n.b.cast(x, DType.f32), axes), x.dtype)
    return y if keep else _without(n.b, y, axes)


def _place_of(b: Builder, kind: str, x: Value, axis: int, last: bool) -> tuple[Value, Value]:
    """The index of the extreme element along `axis`, and every element's index, both in f32."""
    size = x.shape[axis]
    require(x.dtype.is_float, "integers are not supported")
    require(size <= _EXACT_IN_F32, f"an axis of more than {_EXACT_IN_F32} elements is not supported")
    found = b.compare("eq", x, b.reduce(kind, x, [axis], keep_dims=True)) | b.compare("ne", x, x)
    places = along(b, np.arange(size), axis, x.rank, DType.f32)
    candidates = b.select(found, places, -1 if last else size)
    return b.reduce("max" if last else "min", candidates, [axis], keep_dims=True), places


def _arg(n: Node) -> Value:
    x = n.value(0)
    axis = shapes.axis(n.attribute("axis"), x.rank)
    place, _ = _place_of(n.b, n.op.removeprefix("Arg").lower(), x, axis, n.flag("select_last_index"))
    return n.b.cast(place if n.flag("keepdims") else _without(n.b, place, [axis]), DType.i64)


def _hardmax(n: Node) -> Value:
    x = n.value(0)
    place, places = _place_of(n.b, "max", x, shapes.axis(n.attribute("axis"), x.rank), last=False)
    return n.b.cast(n.b.compare("eq", place, places), x.dtype)


def _cumulative(n: Node) -> Value:
    """Each element reduces its own window, so the work grows with the square of the axis."""
    x, (written,) = n.value(0), n.ints(1)
    require(x.dtype.is_float, "integers are not supported")
    axis = shapes.axis(written, x.rank)
    kind, neutral = ("sum", 0) if n.op == "CumSum" else ("prod", 1)
    names = [f"i{i}" for i in range(x.rank)]
    reads = names.copy()
    reads[axis] += f" {'+' if n.flag('reverse') else '-'} (t + {int(n.flag('exclusive'))})"
    by = f"({', '.join(names)}, t) -> ({', '.join(reads)})"
    return n.b.reduce(kind, n.b.remap(x, by, (*x.shape, x.shape[axis]), neutral), [-1])


def _lp_normalization(n: Node) -> Value:
    x = n.value(0)
    wide = n.b.cast(x, DType.f32)
    norm = _FORMULAS[f"ReduceL{n.choice('p', (2, 1))}"](n.b, wide, [n.attribute("axis")])
    return n.b.cast(n.b.select(n.b.compare("eq", norm, 0), 0, wide / norm), x.dtype)


def _global_pool(n: Node) -> Value:
    x = n.value(0)
    axes = range(2, x.rank)
    if n.op != "GlobalLpPool":
        return n.b.reduce("max" if n.op == "GlobalMaxPool" else "mean", x, axes, keep_dims=True)
    p = n.attribute("p")
    return n.b.cast(_total(n.b, n.b.abs(n.b.cast(x, DType.f32)) ** p, axes) ** (1 / p), x.dtype)


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys([*_KINDS, *_FORMULAS], _reduce),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), _global_pool),
    "ArgMax": _arg,
    "ArgMin": _arg,
    "CumProd": _cumulative,
    "CumSum": _cumulative,
    "Hardmax": _hardmax,
    "Log": _log,
    "LogSoftmax": _log_softmax,
    "LpNormalization": _lp_normalization,
    "Softmax": lambda n: n.b.softmax(n.value(0), [n.attribute("axis")]),
}
