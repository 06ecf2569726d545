"""What the ops meant before opset 13, where that differs from what they mean in it.

ONNX's version converter is not used. It changes the meaning of several ops, in ways that differ between its
releases, and one node that it cannot convert fails the whole model.
"""

from collections.abc import Callable

import numpy as np
import onnx

from ferrule.from_onnx.old_node import OldNode
from ferrule.from_onnx.tensors import Tensor, code_of, numpy_type
from ferrule.net import shapes
from ferrule.net.extent import product
from ferrule.net.shapes import require

# Other ops have taken the place of these.
RETIRED = ("Scatter", "Upsample")

# Hints for runtimes, and switches for what is now always allowed.
_DROPPED = ("broadcast", "consumed_inputs", "output_sequence")
# The attributes that have become inputs, in the order in which they follow the first input.
_NOW_INPUTS = {
    "ReduceSum": ["axes"],
    "Reshape": ["shape"],
    "Slice": ["starts", "ends", "axes"],
    "Split": ["split"],
    "Squeeze": ["axes"],
    "Unsqueeze": ["axes"],
}
# The first version of each of these is specified too vaguely, or contradicts its own example.
_FIRST_CLEAR_VERSION = {"Pad": 2, "Tile": 6, "Upsample": 7}


def translate(n: OldNode) -> list[Tensor]:
    first = _FIRST_CLEAR_VERSION.get(n.op, 1)
    require(n.version >= first, f"its versions before opset {first} are not supported")
    for name in _DROPPED:
        n.drop(name)
    for index, name in enumerate(_NOW_INPUTS.get(n.op, ()), 1):
        n.move(name, index)
    return _RESTATED.get(n.op, OldNode.run)(n)


def _align(n: OldNode, axis: int) -> None:
    """Lines the second input up with the first one's dimensions from `axis` on, and not with its last."""
    whole, part = n.input(0).shape, n.input(1).shape
    if product(part) == 1:
        return
    aligned = (*part, *[1] * (len(whole) - axis - len(part)))
    fits = 0 <= axis <= len(whole) - len(part) and all(
        size in (1, full) for size, full in zip(part, whole[axis:], strict=False)
    )
    require(fits, f"the shape {list(part)} does not match {list(whole)} from axis {axis} on")
    n.inputs[1] = n.reshaped(n.input(1), aligned)


def _binary(n: OldNode) -> list[Tensor]:
    if (axis := n.take("axis")) is not None:
        _align(n, axis)
    return n.run()


def _prelu(n: OldNode) -> list[Tensor]:
    """Before opset 7, a vector has one slope for each channel."""
    if n.version < 7 and len(n.input(1).shape) == 1 < len(n.input(0).shape):
        _align(n, 1)
    return n.run()


def _over_later_axes(n: OldNode) -> list[Tensor]:
    """Softmax and its kin worked on all the dimensions from their axis on, as if those were one."""
    x = n.input(0)
    axis = shapes.axis(n.take("axis"), len(x.shape))
    n.inputs[0] = n.reshaped(x, (*x.shape[:axis], product(x.shape[axis:])))
    n.set(axis=-1)
    return [n.reshaped(y, x.shape) for y in n.run()]


def _batch_norm(n: OldNode) -> list[Tensor]:
    """Without `spatial`, the parameters may have a value for each element of a sample."""
    require(bool(n.take("is_test", 1)), "training mode (is_test = 0) is not supported")
    require(not any(map(n.wants, range(1, 5))), "training mode, with its further outputs, is not supported")
    x, parameters = n.input(0), [n.input(index) for index in range(1, 5)]
    if n.take("spatial", 1) or all(len(p.shape) == 1 for p in parameters):
        return n.run()
    fits = all(p.shape == x.shape[1:] for p in parameters)
    require(fits, f"with spatial = 0, the parameters need the shape {list(x.shape[1:])}")
    n.inputs[:5] = [n.reshaped(x, (x.shape[0], -1)), *(n.reshaped(p, [-1]) for p in parameters)]
    return [n.reshaped(n.run()[0], x.shape)]


def _dropout(n: OldNode) -> list[Tensor]:
    """Before opset 10, the mask has the type of the data."""
    is_test, ratio = n.take("is_test", 1), n.take("ratio")
    require(is_test or not ratio, "training mode (is_test = 0) is not supported")
    results = n.run()
    if n.version < 10 and n.wants(1):
        results[1] = n.apply("Cast", results[1], to=code_of(n.input(0)))
    return results


def _element_type(n: OldNode) -> np.dtype[np.generic]:
    return numpy_type(code_of(n.input(0)))


def _clip(n: OldNode) -> list[Tensor]:
    n.move("min", 1, _element_type(n))
    n.move("max", 2, _element_type(n))
    return n.run()


def _pad(n: OldNode) -> list[Tensor]:
    n.move("pads", 1)
    n.move("value", 2, _element_type(n))
    return n.run()


def _top_k(n: OldNode) -> list[Tensor]:
    if (count := n.take("k")) is not None:
        n.inputs.append(np.array([count], np.int64))
    return n.run()


def _resize(n: OldNode) -> list[Tensor]:
    """Before opset 11 there is no region, and only one rule for the positions."""
    if n.version < 11:
        n.move("scales", 1, np.float32)
        n.op = "Resize"
        n.inputs.insert(1, None)
        n.set(coordinate_transformation_mode="asymmetric", nearest_mode="simple")
    return n.run()


def _scatter(n: OldNode) -> list[Tensor]:
    n.op = "ScatterElements"
    return n.run()


def _one_hot(n: OldNode) -> list[Tensor]:
    """Before opset 11, a negative index marks no class. Neither does `depth`, which replaces it."""
    if n.version < 11:
        indices, depth = (n.apply("Cast", n.input(index), to=onnx.TensorProto.INT64) for index in (0, 1))
        is_negative = n.apply("Less", indices, np.zeros((), np.int64))
        n.inputs[0] = n.apply("Where", is_negative, n.reshaped(depth, ()), indices)
    return n.run()


def _cast(n: OldNode) -> list[Tensor]:
    """The first version gives the type by its name."""
    if n.version < 6:
        name = n.take("to")
        require(name in onnx.TensorProto.DataType.keys(), f"there is no element type '{name}'")  # noqa: SIM118
        n.set(to=onnx.TensorProto.DataType.Value(name))
    return n.run()


def _lp_pool(n: OldNode) -> list[Tensor]:
    """The first version gives the exponent as a float."""
    p = n.take("p")
    require(float(p).is_integer(), f"p = {p} is not supported")
    n.set(p=int(p))
    return n.run()


def _concat(n: OldNode) -> list[Tensor]:
    n.set(axis=n.take("axis", 1))
    return n.run()


def _selu(n: OldNode) -> list[Tensor]:
    """The first version's defaults have fewer digits."""
    n.set(alpha=n.take("alpha"), gamma=n.take("gamma"))
    return n.run()


_RESTATED: dict[str, Callable[[OldNode], list[Tensor]]] = {
    **dict.fromkeys(
        ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"), _binary
    ),
    **dict.fromkeys(("Hardmax", "LogSoftmax", "Softmax"), _over_later_axes),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Dropout": _dropout,
    "GlobalLpPool": _lp_pool,
    "LpPool": _lp_pool,
    "OneHot": _one_hot,
    "Pad": _pad,
    "PRelu": _prelu,
    "Resize": _resize,
    "Scatter": _scatter,
    "Selu": _selu,
    "TopK": _top_k,
    "Upsample": _resize,
}
