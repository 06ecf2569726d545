"""Plain quantisation in PyTorch, whose error says how much a quantised network may have."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# How many neighbouring weights of 4 bits share a scale.
GROUP = 128
# A layer with fewer input channels, such as the first of an image network, stays in floats.
FEWEST_CHANNELS = 16
_LARGEST = {"w8": 127, "w4": 7, "int8": 127, "fp8": 448}


def rounded(x: Tensor, scheme: str, size: int) -> Tensor:
    """With one scale for each `size` elements in a row."""
    groups = x.reshape(-1, size)
    scale = groups.abs().amax(1, keepdim=True).clamp(min=torch.finfo(x.dtype).tiny) / _LARGEST[scheme]
    levels = (
        (groups / scale).to(torch.float8_e4m3fn).to(x.dtype) if scheme == "fp8" else (groups / scale).round()
    )
    return (levels * scale).view(x.shape)


class FakeQuantization(TorchFunctionMode):
    """Rounds each layer's weights by channel or group and, if the scheme says so, its input by tensor."""

    def __init__(self, scheme: str | None) -> None:
        super().__init__()
        self._scheme = scheme

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (
            (scheme := self._scheme)
            and function in (F.linear, F.conv2d)
            and args[1].shape[1] >= FEWEST_CHANNELS
        ):
            x, weight, *others = args
            depth = weight[0].numel()
            weight = rounded(weight, scheme, GROUP if scheme == "w4" and depth % GROUP == 0 else depth)
            args = (rounded(x, scheme, x.numel()) if scheme in ("int8", "fp8") else x, weight, *others)
        return function(*args, **(kwargs or {}))
