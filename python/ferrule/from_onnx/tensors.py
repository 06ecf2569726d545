"""A tensor during import: an array if it is known now, else a value of the network."""

from typing import Any, TypeAlias

import numpy as np
import onnx

from ferrule.errors import ModelError
from ferrule.net import Array, Builder, DType, Value

Tensor: TypeAlias = Value | Array

DTYPES: dict[int, DType] = {
    onnx.TensorProto.FLOAT: DType.f32,
    onnx.TensorProto.FLOAT16: DType.f16,
    onnx.TensorProto.BFLOAT16: DType.bf16,
    onnx.TensorProto.BOOL: DType.i1,
    onnx.TensorProto.INT32: DType.i32,
    onnx.TensorProto.INT64: DType.i64,
    onnx.TensorProto.INT8: DType.i8,
    onnx.TensorProto.UINT8: DType.ui8,
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        known = code in onnx.TensorProto.DataType.values()
        name = onnx.TensorProto.DataType.Name(code).lower() if known else code
        raise ModelError(f"the element type {name} is not supported")
    return DTYPES[code]


def code_of(tensor: Tensor) -> int:
    """ONNX's number for the element type."""
    if isinstance(tensor, Value):
        return _CODES[tensor.dtype]
    return int(onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype))


def numpy_type(code: int) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def type_of(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(code_of(tensor), tensor.shape)


def as_value(builder: Builder, tensor: Tensor) -> Value:
    if isinstance(tensor, Value):
        return tensor
    dtype = dtype_of(code_of(tensor))
    return builder.constant(tensor.astype(dtype.numpy, copy=False), dtype)
