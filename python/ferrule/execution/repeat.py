"""The short way through a call whose tensors are like those of the last one, as most are."""

import functools
import sys
from collections.abc import Callable, Sequence

from ferrule.execution.cuda_executor import CudaExecutor
from ferrule.execution.runtime import Code, StatusError
from ferrule.ports.shapes import Ports
from ferrule.storage.tensors import Tensor


def likeness_of(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """A test of whether as many others have the same classes, devices, types, shapes and strides.

    It is Dynamo's own, which takes a fraction of the time of one attribute in Python for each tensor.
    """
    guards = sys.modules["torch"]._C._dynamo.guards
    test: Callable[..., bool] = guards.TensorGuards(
        *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
    ).check
    return test


class Repeat:
    def __init__(
        self, executor: CudaExecutor, ports: Ports, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        """These are the caller's tensors of a call that has needed no copy."""
        torch = sys.modules["torch"]
        self._launch, self._ports, self._are_alike = executor.launch_on, ports, likeness_of(inputs)
        self._has_sources = any(x.requires_grad for x in inputs)
        self._is_grad_enabled, self._address_of = torch.is_grad_enabled, torch.Tensor.data_ptr
        self._makers = [
            functools.partial(torch.empty_strided, y.shape, y.stride(), dtype=y.dtype, device=y.device)
            for y in outputs
        ]

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """The outputs, or None if the call has to go the long way."""
        if not self._are_alike(*inputs) or (self._has_sources and self._is_grad_enabled()):
            return None
        outputs = [make() for make in self._makers]
        try:
            self._launch(self._ports, map(self._address_of, (*inputs, *outputs)))
        except StatusError as error:
            if error.code is not Code.INVALID_ARGUMENT:
                raise
            return None  # An input is not aligned, and nothing has run.
        return outputs
