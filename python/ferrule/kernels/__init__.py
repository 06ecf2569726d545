"""Kernels that users bring for their own ops."""

from ferrule.kernels.launch import Buffer, Launch
from ferrule.kernels.registry import register_kernel

__all__ = ["Buffer", "Launch", "register_kernel"]
