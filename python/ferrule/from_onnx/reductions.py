"""Reductions, running sums and softmax."""

from collections.abc import Callable, Sequence

from ferrule.composites.reductions import reduce, scan
from ferrule.from_onnx.node import Node, Translator
from ferrule.net import Builder, DType, Value, shapes

Reducer = Callable[[Builder, Value, Sequence[int]], Value]


def _total(x: Value, axes: Sequence[int]) -> Value:
    return reduce("sum", x, axes)


def _log_sum_exp(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """The largest term is kept out of the sum, where it would swallow the small ones."""
    largest = b.reduce("max", x, axes, keep_dims=True)
    top = b.compare("eq", x, largest)
    ties = _total(b.cast(top, x.dtype), axes) - 1
    return largest + b.log1p(_total(b.select(top, 0, b.exp(x - largest)), axes) + ties)


_KINDS = {f"Reduce{kind.title()}": kind for kind in ("sum", "mean", "prod", "max", "min")}
_FORMULAS: dict[str, Reducer] = {
    "ReduceL1": lambda b, x, axes: _total(b.abs(x), axes),
    "ReduceL2": lambda b, x, axes: b.sqrt(_total(x * x, axes)),
    "ReduceLogSum": lambda b, x, axes: b.log(_total(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceSumSquare": lambda _, x, axes: _total(x * x, axes),
}


def without(b: Builder, x: Value, axes: Sequence[int]) -> Value:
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
    b, x, axes = n.b, n.value(0), [n.attribute("axis")]
    shapes.floats("LogSoftmax", x)
    y = b.softmax(b.cast(x, DType.f32), axes, log=True)
    dominant = b.compare("gt", y, -0.5)
    others = _total(b.select(dominant, 0, b.exp(y)), axes)
    return b.cast(b.select(dominant, b.log1p(-others), y), x.dtype)


def _reduce(n: Node) -> Value:
    x, keep = n.value(0), n.flag("keepdims")
    axes = _reduced_axes(n, x.rank)
    if n.op in _KINDS:
        y = reduce(_KINDS[n.op], x, axes)
    else:
        y = n.b.cast(_FORMULAS[n.op](n.b, n.b.cast(x, DType.f32) if x.dtype.is_float else x, axes), x.dtype)
    return y if keep else without(n.b, y, axes)


def _cumulative(n: Node) -> Value:
    x, (axis,) = n.value(0), n.ints(1)
    kind = n.op.removeprefix("Cum").lower()
    return scan(kind, x, shapes.axis(axis, x.rank), reverse=n.flag("reverse"), exclusive=n.flag("exclusive"))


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
    return n.b.cast(_total(n.b.abs(n.b.cast(x, DType.f32)) ** p, axes) ** (1 / p), x.dtype)


TRANSLATORS: dict[str, Translator] = {
    **dict.fromkeys([*_KINDS, *_FORMULAS], _reduce),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), _global_pool),
    "CumProd": _cumulative,
    "CumSum": _cumulative,
    "Log": _log,
    "LogSoftmax": _log_softmax,
    "LpNormalization": _lp_normalization,
    "Softmax": lambda n: n.b.softmax(n.value(0), [n.attribute("axis")]),
}
