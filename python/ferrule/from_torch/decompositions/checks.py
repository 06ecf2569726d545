"""The op with which `torch._check_tensor_all` reads its condition."""

import torch
from torch import Tensor

from ferrule.from_torch.decompositions.table import decomposes


@decomposes(torch.ops.aten._is_all_true.default)
def _is_all_true(x: Tensor) -> Tensor:
    return x.all()
