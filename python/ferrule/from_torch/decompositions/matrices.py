"""The rank of a matrix. PyTorch's decomposition compares in float64."""

import torch
from torch import Tensor

from ferrule.from_torch.decompositions.table import decomposes

aten = torch.ops.aten


@decomposes(aten.linalg_matrix_rank.atol_rtol_tensor, aten.linalg_matrix_rank.atol_rtol_float)
def _matrix_rank(
    a: Tensor,
    *,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
    hermitian: bool = False,
) -> Tensor:
    if not a.numel():
        return a.new_zeros(a.shape[:-2], dtype=torch.int64)
    values: Tensor = torch.linalg.svdvals(a.tril() + a.tril(-1).mH if hermitian else a)
    absolute = values.new_zeros(()) + (0 if atol is None else atol)
    if rtol is None:
        rtol = (absolute <= 0) * (torch.finfo(values.dtype).eps * max(a.shape[-2:]))
    return (values > torch.maximum(absolute, rtol * values[..., 0]).unsqueeze(-1)).sum(-1)
