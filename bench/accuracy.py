"""How far a whole network may be from its output in float64."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

NETWORK_BOUNDS = {"strict": 1e-4, "tf32": 3e-3, "f16": 1e-2, "bf16": 5e-2}
LEAST_MOVEMENT = 0.01  # of the output, for a second input; a check of a network that moves less cannot fail

_HALVES = {"f16": torch.float16, "bf16": torch.bfloat16}


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def in_float64(module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    """The output, computed on the device that holds the module and the inputs."""
    with without_cudnn():
        output: Tensor = copy.deepcopy(module).double()(
            *(x.double().contiguous() if x.is_floating_point() else x for x in inputs)
        )
    return output


def at_precision(precision: str, module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    """The output of an f32 module, with what PyTorch has for one of Ferrule's precisions, on any device."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(without_cudnn())
        if precision == "tf32":
            stack.enter_context(_IdealTF32())
        elif precision in _HALVES:
            stack.enter_context(torch.autocast(inputs[0].device.type, _HALVES[precision]))
        output: Tensor = module(*inputs)
    return output


def network_bound(least: float, from_pytorch: Tensor, exact: Tensor) -> float:
    """Depth amplifies rounding, so a network may also have twice PyTorch's own error, if that is finite."""
    return max(least, 2 * relative_error(from_pytorch, exact)) if from_pytorch.isfinite().all() else least


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN may use TF32, and would spend longer on choosing an algorithm than PyTorch's own kernels run."""
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


class _IdealTF32(TorchFunctionMode):
    """Rounds the operands of each layer's contraction to TF32, as PyTorch does on a GPU."""

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (F.linear, F.conv1d, F.conv2d, F.conv_transpose1d):
            rounded = [((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for x in args[:2]]
            args = (*rounded, *args[2:])
        return function(*args, **(kwargs or {}))
