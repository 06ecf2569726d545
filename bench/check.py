"""Checks an output against the PyTorch module in float64."""

import copy

import torch
from torch import Tensor, nn

from workload import NoResultError, Workload

ELEMENT_BOUND = 0.005  # for the latency-bound workloads, whose outputs are of order 1


def reference(workload: Workload, module: nn.Module, inputs: list[Tensor]) -> Tensor:
    """The output as Ferrule lays it out, computed on the device that holds the module and the inputs."""
    # cuDNN would spend longer on choosing an algorithm than PyTorch's own kernels take to run.
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        output = copy.deepcopy(module).double()(*(tensor.double().contiguous() for tensor in inputs))
    finally:
        torch.backends.cudnn.enabled = was_enabled
    return workload.as_declared(output)


def checked_error(workload: Workload, output: Tensor, expected: Tensor) -> float:
    """The output's relative error, if it is within bounds. NaN is not."""
    if output.shape != expected.shape:
        raise NoResultError(f"expected shape {list(expected.shape)}, got {list(output.shape)}")
    difference = output.double() - expected
    error = float(difference.norm() / expected.norm())
    if not error <= workload.error_bound:
        nans = int(output.isnan().sum())
        detail = f"; {nans} of {output.numel()} elements are NaN" if nans else ""
        raise NoResultError(f"the error {error:.1e} exceeds {workload.error_bound:.0e}{detail}")
    if workload.latency_bound and (worst := float(difference.abs().max())) > ELEMENT_BOUND:
        raise NoResultError(f"an element is off by {worst:.1e}, more than {ELEMENT_BOUND}")
    return error
