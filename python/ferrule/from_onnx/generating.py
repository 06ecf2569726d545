"""Ops that make a tensor from numbers. Where those are constants, the ops are evaluated instead."""

import numpy as np
import onnx

from ferrule.errors import ModelError
from ferrule.from_onnx.arithmetic import InexactError, Ratio
from ferrule.from_onnx.node import Node, Translator
from ferrule.from_onnx.symbolic import Known, elements_of
from ferrule.from_onnx.tensors import Tensor, code_of, dtype_of, filled
from ferrule.net import DType, Value
from ferrule.net.extent import ceil_div, maximum
from ferrule.net.shapes import require


def _constant_of_shape(n: Node) -> Tensor:
    shape, given = n.sizes(0), n.attribute("value")
    require(given is None or given.data_location != onnx.TensorProto.EXTERNAL, "an attribute is external")
    return filled(n.b, shape, np.float32(0) if given is None else onnx.numpy_helper.to_array(given))


def _exact(scalar: Known) -> Ratio:
    try:
        (number,) = elements_of(scalar)
        return number.exact() if isinstance(number, Ratio) else Ratio(number)
    except InexactError:
        raise ModelError("its bounds are rounded, so its length is not exact") from None


def _range(n: Node) -> Value:
    b, (start, limit, delta) = n.b, map(_exact, [n.fixed(index) for index in range(3)])
    dtype = dtype_of(code_of(n.tensor(0)))
    require(bool(delta.numerator), "delta must not be zero")
    span = limit.numerator * start.denominator - start.numerator * limit.denominator
    step = delta.numerator * start.denominator * limit.denominator
    sign = 1 if step > 0 else -1
    count = maximum(ceil_div(sign * span * delta.denominator, sign * step), 0)
    if dtype.is_float:
        places = b.cast(b.iota([count], 0), DType.f32)
        first, each = (b.cast(b.reshape(n.value(index), ()), DType.f32) for index in (0, 2))
        return b.cast(places * each + first, dtype)
    if delta.numerator == 1:
        return b.iota([count], 0, dtype, start=start.numerator)
    return b.iota([count], 0, dtype) * delta.numerator + start.numerator


TRANSLATORS: dict[str, Translator] = {"ConstantOfShape": _constant_of_shape, "Range": _range}
