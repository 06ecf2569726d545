"""The element types, with the error that each is allowed."""

from dataclasses import dataclass, replace

import numpy as np
import torch


@dataclass(frozen=True)
class DType:
    name: str
    torch_type: torch.dtype
    npy_type: type  # NumPy has no bf16 or float8, so the driver's files hold them as float32
    op_bound: float  # on |result - reference| / |reference| for one fused op, at strict precision
    network_bound: float  # the same, for several layers
    underflow: float  # an absolute error that the format cannot be held to

    def round(self, values):
        """The nearest values of this type, as float64 if they are floats."""
        rounded = torch.as_tensor(values).to(self.torch_type)
        return rounded.double() if rounded.is_floating_point() else rounded


F32 = DType("f32", torch.float32, np.float32, 1e-5, 1e-4, 2.0**-126)
F16 = DType("f16", torch.float16, np.float16, 2e-3, 1e-2, 2.0**-24)
BF16 = DType("bf16", torch.bfloat16, np.float32, 1e-2, 5e-2, 2.0**-126)
I32 = DType("i32", torch.int32, np.int32, 0.0, 0.0, 0.0)
I64 = DType("i64", torch.int64, np.int64, 0.0, 0.0, 0.0)
I8 = DType("i8", torch.int8, np.int8, 0.0, 0.0, 0.0)
U8 = DType("ui8", torch.uint8, np.uint8, 0.0, 0.0, 0.0)
E4M3 = DType("f8E4M3FN", torch.float8_e4m3fn, np.float32, 0.0, 0.0, 0.0)
E5M2 = DType("f8E5M2", torch.float8_e5m2, np.float32, 0.0, 0.0, 0.0)
I1 = DType("i1", torch.bool, np.bool_, 0.0, 0.0, 0.0)

FLOATS = (F32, F16, BF16)
TF32 = replace(F32, op_bound=1e-3, network_bound=3e-3)  # f32, where contractions may use TF32
