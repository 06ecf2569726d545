"""Ops of PyTorch's backward pass, for a model that calls them itself."""

import torch
from torch import Tensor

from ferrule.from_torch.decompositions.table import decomposes


@decomposes(torch.ops.aten._softmax_backward_data.default)
def _softmax_backward(gradient: Tensor, shares: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    """PyTorch's decomposition multiplies out the bracket, which turns an infinite share into NaN."""
    gradient, shares = gradient.float(), shares.float()
    return (shares * (gradient - (gradient * shares).sum(dim, keepdim=True))).to(input_dtype)
