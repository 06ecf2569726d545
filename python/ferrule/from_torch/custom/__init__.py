"""Ops of `torch.library` that bring their kernels: registered ones, and those written in Triton."""

from ferrule.from_torch.custom.ops import CustomOps
from ferrule.from_torch.custom.recognizing import has_kernel

__all__ = ["CustomOps", "has_kernel"]
