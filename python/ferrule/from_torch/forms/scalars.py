"""Python numbers that depend on the data, as `x.item()` does. Each stays on the device, as a scalar."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from ferrule.composites.division import floor_of_quotient, modulo
from ferrule.composites.indexing import wrapped
from ferrule.errors import ModelError
from ferrule.from_torch.forms.step import Step
from ferrule.from_torch.ops.table import Unavailable, promoted
from ferrule.from_torch.tensors import element_type
from ferrule.net import Builder, DType, Extent, Value
from ferrule.net.dtype import LARGEST_I32
from ferrule.net.extent import bounds
from ferrule.net.shapes import require

TYPES: dict[type, DType] = {torch.SymInt: DType.i64, torch.SymFloat: DType.f32, torch.SymBool: DType.i1}
TYPES |= {int: DType.i64, float: DType.f32, bool: DType.i1}
# The ops that give every element one number, by the name of that argument.
FILLS = {"fill": "value", "full": "fill_value", "full_like": "fill_value", "scalar_tensor": "s"}
READS = ("_local_scalar_dense", "item")


@dataclass(frozen=True)
class Scalar:
    value: Value
    # For an integer, a number that it never exceeds.
    most: float = math.inf
    # The `Mask` whose true elements it counts, if it is the size of a selection.
    counted: Any = None


def claims(node: fx.Node, operands: Sequence[Any]) -> bool:
    return getattr(node.target, "_opname", None) in READS or any(isinstance(x, Scalar) for x in operands)


def translate(step: Step) -> Any:
    net = step.net
    if step.name in READS:
        number = read(step.plain(step.operands[0]), step.traced)
        least, most = assumed_bounds(step.traced)
        for comparison, bound in ("lt", least), ("gt", most):
            if math.isfinite(bound):
                step.fail_if(net.compare(comparison, number, bound))
        return Scalar(number, most)
    if step.name == "select":
        x, axis, index = step.plain(step.operands[0]), *step.operands[1:]
        return net.gather(x, wrapped(index.value, x.shape[axis]), axis)
    if step.name == "select_scatter":
        (x, source), (axis, index) = map(step.plain, step.operands[:2]), step.operands[2:]
        written: Value = step.inline(_put_at, x, source, axis % x.rank, index.value)
        return written
    if step.name in FILLS:
        return net.broadcast(filling(step), step.shape)
    if step.name == "arange":
        return counting(step, step.shape[0])
    require(torch.Tag.pointwise in step.op.tags, "it needs a number that does not depend on the data")
    y = step.apply(lambda number: number.value, Scalar, any_overload=True)
    return net.cast(y, element_type(step.traced.dtype), relaxed=True)


def read(x: Value, traced: Any) -> Value:
    """The only element of a tensor, in the type of the number that stood for it in the trace."""
    return x.builder.cast(x.builder.reshape(x, []), TYPES[type(traced)])


def _put_at(x: Tensor, source: Tensor, axis: int, index: Tensor) -> Any:
    return torch.ops.aten.index_put(x, [*[None] * axis, index[None]], source.to(x.dtype).unsqueeze(axis))


def filling(step: Step) -> Value:
    """The scalar that one of `FILLS` repeats. An op that leaves its elements open gets 0."""
    return value_of(
        step.net, step.arguments.get(FILLS.get(step.name, ""), 0), element_type(step.traced.dtype)
    )


def counting(step: Step, length: int | Extent) -> Value:
    """The first elements of an `arange`."""
    net, dtype = step.net, element_type(step.traced.dtype)
    wide = DType.f32 if dtype.is_float else DType.i64
    start, stride = (value_of(net, step.arguments[name], wide) for name in ("start", "step"))
    return net.cast(start + net.cast(net.iota([length], 0, DType.i64), wide) * stride, dtype)


def value_of(net: Builder, number: Any, dtype: DType = DType.i64) -> Value:
    """Of a `Scalar`, or of any other number."""
    if isinstance(number, Unavailable):
        raise ModelError(number.reason)
    if isinstance(number, Scalar):
        return net.cast(number.value, dtype)
    return promoted(net, number, dtype)


def most_of(number: Any) -> float:
    if isinstance(number, Extent):
        return bounds(number)[1]
    return number.most if isinstance(number, Scalar) else number if isinstance(number, int) else math.inf


def _comparison(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.builder.compare(name, a, b)


_OPERATORS: dict[Any, Callable[..., Value]] = {
    **{getattr(operator, name): getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg")},
    **{getattr(operator, name): _comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    operator.abs: lambda a: a.builder.abs(a),
    operator.and_: lambda a, b: a.builder.and_(a, b),
    operator.or_: lambda a, b: a.builder.or_(a, b),
    operator.floordiv: floor_of_quotient,
    operator.mod: modulo,
    math.ceil: lambda a: a.builder.ceil(a),
    math.floor: lambda a: a.builder.floor(a),
    math.trunc: lambda a: a,
    torch.sym_float: lambda a: a,
    torch.sym_int: lambda a: a,
    torch.sym_ite: lambda holds, a, b: a.builder.select(a.builder.cast(holds, DType.i1), a, b),
    torch.sym_max: lambda a, b: a.builder.max(a, b),
    torch.sym_min: lambda a, b: a.builder.min(a, b),
    torch.sym_not: lambda a: a.builder.compare("eq", a, 0),
    torch.sym_sum: lambda *terms: sum(terms[1:], terms[0]),
    torch._sym_sqrt: lambda a: a.builder.sqrt(a),  # type: ignore[attr-defined]
}
# From the operands' upper bounds to the result's.
_BOUNDS: dict[Any, Callable[[Sequence[float]], float]] = {
    operator.add: sum,
    torch.sym_max: max,
    torch.sym_min: min,
    torch.sym_sum: sum,
}


def computed(net: Builder, node: fx.Node, arguments: Sequence[Any]) -> Scalar:
    """Python's arithmetic, which is done in f32 if a float has a part in it."""
    traced, numbers = node.meta.get("val"), pytree.tree_leaves(arguments)
    require(type(traced) in TYPES and node.target in _OPERATORS, "there is no translation")
    kinds = [
        each.meta["val"] if isinstance(each, fx.Node) else each for each in pytree.tree_leaves(node.args)
    ]
    has_floats = any(isinstance(each, float | torch.SymFloat) for each in (traced, *kinds))
    operands = [value_of(net, each, DType.f32 if has_floats else DType.i64) for each in numbers]
    most = _BOUNDS[node.target]([*map(most_of, numbers)]) if node.target in _BOUNDS else math.inf
    result = net.cast(_OPERATORS[node.target](*operands), TYPES[type(traced)])
    return Scalar(result, min(most, assumed_bounds(traced)[1]))


def assumed_bounds(traced: Any) -> tuple[float, float]:
    """The least and the most that the tracer takes a number to be, as after `torch._check(n <= 8)`."""
    if not isinstance(traced, torch.SymInt):
        return -math.inf, math.inf
    known = traced.node.shape_env.bound_sympy(traced.node.expr)
    least, most = (
        int(bound) if bound.is_Integer and abs(bound) <= LARGEST_I32 else none
        for bound, none in ((known.lower, -math.inf), (known.upper, math.inf))
    )
    return least, most
