"""Evaluates shape arithmetic: nodes whose inputs are all known at import, some as expressions of the sizes.

The node itself is run on constant stand-ins, which checks it and shows where each element goes.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx

from ferrule.from_onnx.arithmetic import ON_FLOATS, ON_INTEGERS, InexactError, Number, Ratio, select
from ferrule.from_onnx.symbolic import Known, Symbolic, elements_of, known
from ferrule.from_onnx.tensors import Tensor
from ferrule.net import Array, Value
from ferrule.net.extent import bounds, condition, is_static

# Gives the results that the node would have for these inputs.
Evaluate: TypeAlias = Callable[[Sequence[Array | None]], Sequence[Any]]

# Larger tensors are data, and are computed when the model runs.
_MOST_ELEMENTS = 256
# The ops but Concat that only move elements, and the inputs that they take them from.
_MOVED: dict[str, Sequence[int]] = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "GatherND", "Identity", "Reshape", "Slice"), (0,)),
    **dict.fromkeys(("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"), (0,)),
    "Where": (1, 2),
}
_REDUCTIONS = {"ReduceMax": "Max", "ReduceMin": "Min", "ReduceProd": "Mul", "ReduceSum": "Add"}
_COMPUTED = {*ON_INTEGERS, *ON_FLOATS, *_REDUCTIONS, "Cast", "CastLike", "Clip", "Where"}


def fold(node: onnx.NodeProto, inputs: Sequence[Tensor | None], evaluate: Evaluate) -> list[Known] | None:
    """None if the node is no such arithmetic, or if its results have no exact expressions."""
    given = [tensor for tensor in inputs if not isinstance(tensor, Value)]
    if len(given) < len(inputs) or not any(isinstance(tensor, Symbolic) for tensor in given):
        return None
    if not all(x is None or (is_static(x.shape) and x.size <= _MOST_ELEMENTS) for x in given):
        return None
    varying = {index for index, tensor in enumerate(given) if isinstance(tensor, Symbolic)}
    moved = range(len(given)) if node.op_type == "Concat" else _MOVED.get(node.op_type, ())
    try:
        if varying <= set(moved):
            return _move(given, moved, evaluate)
        return [_compute(node, given, evaluate)] if node.op_type in _COMPUTED else None
    except InexactError:
        return None


def _places(x: Known, first: int = 0) -> Array:
    return np.arange(first, first + x.size).reshape([*map(int, x.shape)])


def _move(inputs: Sequence[Known | None], moved: Sequence[int], evaluate: Evaluate) -> list[Known]:
    pool, dtypes, stand_ins = list[Number](), set(), list[Any](inputs)
    for index, tensor in enumerate(inputs):
        if index in moved and tensor is not None:
            stand_ins[index] = _places(tensor, len(pool))
            pool += elements_of(tensor)
            dtypes.add(tensor.dtype)
    results = evaluate(stand_ins)
    if len(dtypes) > 1 or not all(isinstance(y, np.ndarray) and y.size <= _MOST_ELEMENTS for y in results):
        raise InexactError
    return [known((pool[place] for place in y.flat), y.shape, *dtypes) for y in results]


def _compute(node: onnx.NodeProto, inputs: Sequence[Known | None], evaluate: Evaluate) -> Known:
    op, operands = node.op_type, [tensor for tensor in inputs if tensor is not None]
    if op in _REDUCTIONS and any(isinstance(axes, Symbolic) for axes in operands[1:]):
        raise InexactError
    ones = [np.ones([*map(int, x.shape)], x.dtype) if isinstance(x, Symbolic) else x for x in inputs]
    like, *_ = evaluate(ones)
    if not isinstance(like, np.ndarray) or like.size > _MOST_ELEMENTS:
        raise InexactError
    rule = _rule(node, inputs, like.dtype)
    if op in _REDUCTIONS:
        if like.size != 1 or operands[0].dtype.kind == "f":
            raise InexactError
        elements = [functools.reduce(rule, elements_of(operands[0]))]
    else:
        columns = [_broadcast(x, like.shape) for x in operands[: 1 if op == "CastLike" else None]]
        elements = [rule(*row) for row in zip(*columns, strict=True)]
    if not all(_fits(each, like.dtype) for each in elements):
        raise InexactError
    return known(elements, like.shape, like.dtype)


def _broadcast(x: Known, shape: tuple[int, ...]) -> list[Number]:
    elements = elements_of(x)
    return [elements[place] for place in np.broadcast_to(0 if x.size == 1 else _places(x), shape).flat]


def _rule(
    node: onnx.NodeProto, inputs: Sequence[Known | None], dtype: np.dtype[Any]
) -> Callable[..., Number]:
    """What the op makes of one element of each input."""
    op = _REDUCTIONS.get(node.op_type, node.op_type)
    if op in ("Cast", "CastLike"):
        is_copy = inputs[0] is not None and inputs[0].dtype == dtype
        return (lambda x: x) if is_copy else functools.partial(_cast, dtype=dtype)
    kinds = {x.dtype.kind == "f" for x in inputs[op == "Where" :] if x is not None}
    table = ON_FLOATS if kinds == {True} else ON_INTEGERS if kinds == {False} else {}
    if op == "Where" and table is ON_INTEGERS:
        return select
    if op == "Clip" and table:
        steps = [
            table[name] for name, bound in zip(("Max", "Min"), inputs[1:], strict=False) if bound is not None
        ]
        return functools.partial(_in_turn, steps)
    if op in ("Max", "Min") and table:
        return lambda *row: functools.reduce(table[op], row)
    if op not in table:
        raise InexactError
    if op == "Mod" and any(attribute.name == "fmod" and attribute.i for attribute in node.attribute):
        return lambda a, b: a - table["Div"](a, b) * b
    return table[op]


def _in_turn(steps: Sequence[Callable[..., Number]], x: Number, *operands: Number) -> Number:
    for step, operand in zip(steps, operands, strict=True):
        x = step(x, operand)
    return x


def _cast(x: Number, dtype: np.dtype[Any]) -> Number:
    if dtype.kind == "f":
        return x.exact() if isinstance(x, Ratio) else Ratio(x)
    if dtype.kind == "b":
        return condition("!=", x.numerator if isinstance(x, Ratio) else x, 0)
    return x.truncated() if isinstance(x, Ratio) else x


def _fits(x: Number, dtype: np.dtype[Any]) -> bool:
    if isinstance(x, Ratio):
        return x.fits(np.finfo(dtype).nmant)
    if dtype.kind not in "iu":
        return dtype.kind == "b"
    least, most = bounds(x)
    return bool(np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max)
