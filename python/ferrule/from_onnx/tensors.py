"""A tensor during import: known now, as an array or in terms of the sizes, or else a value of the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ferrule.composites.quantizing import packed_constant
from ferrule.composites.selecting import along, leading
from ferrule.errors import ModelError
from ferrule.from_onnx.arithmetic import Number, Ratio
from ferrule.from_onnx.symbolic import Known, Symbolic
from ferrule.net import Builder, DType, Extent, Size, Value
from ferrule.net.extent import dimensions_of, is_static
from ferrule.net.shapes import require

Tensor: TypeAlias = Value | Known

DTYPES: dict[int, DType] = {
    onnx.TensorProto.FLOAT: DType.f32,
    onnx.TensorProto.FLOAT16: DType.f16,
    onnx.TensorProto.BFLOAT16: DType.bf16,
    onnx.TensorProto.BOOL: DType.i1,
    onnx.TensorProto.INT32: DType.i32,
    onnx.TensorProto.INT64: DType.i64,
    onnx.TensorProto.INT8: DType.i8,
    onnx.TensorProto.UINT8: DType.ui8,
    onnx.TensorProto.FLOAT8E4M3FN: DType.f8e4m3,
    onnx.TensorProto.FLOAT8E5M2: DType.f8e5m2,
}
# `net` has no type of 4 bits, so a value holds each such integer in a byte.
FOUR_BITS: dict[int, DType] = {onnx.TensorProto.INT4: DType.i8, onnx.TensorProto.UINT4: DType.ui8}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        known = code in onnx.TensorProto.DataType.values()
        name = onnx.TensorProto.DataType.Name(code).lower() if known else code
        raise ModelError(f"the element type {name} is not supported")
    return DTYPES[code]


def holder_of(code: int) -> DType:
    """As `dtype_of`, but it takes the types of 4 bits too."""
    return FOUR_BITS.get(code) or dtype_of(code)


def code_of(tensor: Tensor) -> int:
    """ONNX's number for the element type."""
    if isinstance(tensor, Value):
        return _CODES[tensor.dtype]
    return int(onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype))


def numpy_type(code: int) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def type_of(tensor: Tensor | None, code: int | None = None) -> onnx.TypeProto:
    """`code` takes the place of its own element type."""
    if tensor is None:
        return onnx.TypeProto()
    shape = [size.text if isinstance(size, Extent) else size for size in tensor.shape]
    return onnx.helper.make_tensor_type_proto(code or code_of(tensor), shape)


def dimension_names(tensor: Tensor) -> set[str]:
    """Those that its shape, or what is known of its elements, depends on."""
    return set(dimensions_of(*(tensor.sizes if isinstance(tensor, Symbolic) else tensor.shape)))


def as_value(builder: Builder, tensor: Tensor) -> Value:
    if isinstance(tensor, Value):
        return tensor
    dtype = holder_of(code_of(tensor))
    if not isinstance(tensor, Symbolic):
        if code_of(tensor) in FOUR_BITS:
            return builder.cast(packed_constant(builder, tensor), dtype)
        return builder.constant(tensor.astype(dtype.numpy, copy=False), dtype)
    require(tensor.size > 0, "empty tensors are not supported")
    scalars = [_scalar(builder, number, dtype) for number in tensor.elements]
    whole = scalars[0] if tensor.size == 1 else builder.concat([builder.reshape(x, [1]) for x in scalars], 0)
    return builder.reshape(whole, tensor.shape)


def _scalar(b: Builder, number: Number, dtype: DType) -> Value:
    if not isinstance(number, Ratio):
        return b.size(number, dtype)
    if is_static([number.numerator, number.denominator]):
        return b.constant(number.numerator / number.denominator, dtype)
    if number.denominator == 1:
        return b.size(number.numerator, dtype)
    return b.cast(b.size(number.numerator, DType.f32) / number.denominator, dtype)


def filled(builder: Builder, shape: Sequence[Size], element: ArrayLike) -> Tensor:
    scalar = np.reshape(element, ())
    if is_static(shape):
        return np.broadcast_to(scalar, shape)
    if 0 in shape:
        return Symbolic((), tuple(shape), scalar.dtype)
    return builder.broadcast(as_value(builder, scalar), shape)


class ElementTypes:
    """Remembers which values hold integers of 4 bits, since their own type says only that they are bytes."""

    def __init__(self) -> None:
        self._four_bits: dict[Value, int] = {}

    def note(self, tensor: object, code: int) -> None:
        if isinstance(tensor, Value) and code in FOUR_BITS:
            self._four_bits[tensor] = code

    def code_of(self, tensor: Tensor) -> int:
        return (isinstance(tensor, Value) and self._four_bits.get(tensor)) or code_of(tensor)


@dataclass(frozen=True)
class Bounded:
    """A tensor whose size along an axis depends on the data: that many slices, and then spare ones."""

    value: Value
    axis: int
    # An i64 scalar.
    count: Value

    def is_filled(self) -> Value:
        """It broadcasts against the value."""
        return along(leading(self.count, self.value.shape[self.axis]), self.axis, self.value.rank)
