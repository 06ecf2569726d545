"""Ops of `torch.library` with kernels of their own."""

import itertools

import torch
from torch import Tensor

import ferrule

_NUMBERS = itertools.count()

AXPY = """
#include <cuda_fp16.h>
template <typename T>
__global__ void axpy(const T *x, const T *y, float a, T *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    out[i] = a * float(x[i]) + float(y[i]);
}
"""


def new_op(function, fake=None, *, mutates=(), **options):
    """Each has a name of its own. By default its result is like its first operand."""
    op = torch.library.custom_op(f"tests::op{next(_NUMBERS)}", function, mutates_args=mutates, **options)
    if not mutates or fake:
        op.register_fake(fake or (lambda x, *_, **__: x.new_empty(x.shape)))
    return op


def over(buffer, *arguments, **options):
    """A thread for each element."""
    return ferrule.Launch(-(-buffer.size // 64), 64, [*arguments, buffer.size], **options)


def axpy_function(x: Tensor, y: Tensor, *, a: float) -> Tensor:
    return (a * x).add_(y)


def axpy_launch(x, y, *, a, out):
    return over(out, x, y, a, out, entry=f"axpy<{x.c_type}>")


def axpy_op(function=axpy_function, source=AXPY, launch=axpy_launch, **options):
    op = new_op(function)
    ferrule.register_kernel(op, source, launch, **options)
    return op


def custom_launches(model):
    info = model.info()
    families = {kernel["name"]: kernel["family"] for kernel in info["kernels"]}
    return [launch for launch in info["launches"] if families[launch["kernel"]] == "custom"]
