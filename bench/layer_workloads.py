"""Single layers of other kinds than the convolutions and 16-bit products."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import CONTRACTION_BOUNDS, F32_BOUND, Function, matmul
from workload import Workload


def f32_product(name: str, size: int, precision: str) -> Workload:
    """Of two square inputs. Under the precision "auto", it must be as accurate as f32."""
    workload = replace(matmul(name, (), size, size, size, torch.float32), precision=precision)
    return replace(workload, error_bound=F32_BOUND) if precision == "auto" else workload


def transposed_conv(batch: int, channels: int, side: int, filters: int) -> Workload:
    """In f32. A window of 4×4 with a stride of 2 doubles the side."""
    return Workload(
        f"conv_transpose/{batch}x{channels}x{side}-{filters}",
        partial(nn.ConvTranspose2d, channels, filters, 4, 2, 1),
        [(batch, channels, side, side)],
        CONTRACTION_BOUNDS[torch.float32],
    )


def _wide_cumsum(x: Tensor) -> Tensor:
    return x.cumsum(-1, dtype=torch.promote_types(x.dtype, torch.float32))  # The reference stays in float64.


def cumsum(rows: int, length: int) -> Workload:
    """From f16 to f32."""
    module = partial(Function, _wide_cumsum)
    return Workload(f"cumsum/{rows}x{length}", module, [(rows, length)], F32_BOUND, torch.float16)


def log_softmax(rows: int, length: int) -> Workload:
    module, bound = partial(nn.LogSoftmax, -1), CONTRACTION_BOUNDS[torch.float16]
    return Workload(f"log_softmax/{rows}x{length}", module, [(rows, length)], bound, torch.float16)


def argmax(rows: int, length: int) -> Workload:
    """Every index must be right."""
    module = partial(Function, partial(torch.argmax, dim=-1))
    return Workload(f"argmax/{rows}x{length}", module, [(rows, length)], 0, torch.float16)


def bicubic(channels: int, side: int) -> Workload:
    """Doubles the side, in f32."""
    module = partial(Function, partial(F.interpolate, scale_factor=2, mode="bicubic"))
    return Workload(f"bicubic/{channels}x{side}", module, [(1, channels, side, side)], F32_BOUND)
