"""Checks an output against the PyTorch module in float64."""

from torch import Tensor, nn

from accuracy import LEAST_MOVEMENT, in_float64, relative_error
from workload import NoResultError, Workload

ELEMENT_BOUND = 0.005  # for the latency-bound workloads, whose outputs are of order 1


def reference(workload: Workload, module: nn.Module, inputs: list[Tensor]) -> Tensor:
    """The output as Ferrule lays it out, computed on the device that holds the module and the inputs."""
    return workload.as_declared(in_float64(module, inputs))


def checked_error(workload: Workload, output: Tensor, expected: Tensor) -> float:
    """The output's relative error, if it is within bounds. NaN is not."""
    if output.shape != expected.shape:
        raise NoResultError(f"expected shape {list(expected.shape)}, got {list(output.shape)}")
    error = relative_error(output, expected)
    if not error <= workload.error_bound:
        nans = int(output.isnan().sum())
        detail = f"; {nans} of {output.numel()} elements are NaN" if nans else ""
        raise NoResultError(f"the error {error:.1e} exceeds {workload.error_bound:.1e}{detail}")
    if workload.latency_bound and (worst := float((output.double() - expected).abs().max())) > ELEMENT_BOUND:
        raise NoResultError(f"an element is off by {worst:.1e}, more than {ELEMENT_BOUND}")
    return error


def check_movement(first: Tensor, second: Tensor) -> None:
    """Takes the outputs for two inputs."""
    if not (movement := relative_error(second, first)) > LEAST_MOVEMENT:
        raise NoResultError(f"a second input moves the output by only {movement:.1e}")
