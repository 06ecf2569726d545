"""Notices a model that looks at how a tensor lies in memory, as in `if x.is_contiguous():`."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ferrule.from_torch.lines import is_model
from ferrule.from_torch.symbolic.symbols import Symbols

_QUESTIONS = (
    Tensor.stride,
    Tensor.dim_order,
    Tensor.is_contiguous,
    Tensor.storage_offset,
    Tensor._is_view,
    vars(torch._C.TensorBase)["_base"].__get__,
)
# Between a mode and the caller lie other modes, and a method that is written in Python.
_MESSENGERS = ("__torch_function__", "handle_torch_function", "dim_order")


class WatchingLayouts(TorchFunctionMode):
    def __init__(self, symbols: Symbols) -> None:
        super().__init__()
        self._symbols = symbols

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in _QUESTIONS and _is_called_by_model():
            self._symbols.rely_on_layouts()
        return result


def _is_called_by_model() -> bool:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in _MESSENGERS:
        frame = frame.f_back
    return is_model(frame.f_code.co_filename)
