"""Makes a traced convolution's result lie as it does in eager PyTorch.

`torch.export` turns cuDNN off. On a GPU it would then take the result of a channels-last
convolution to be channels first, and refuse a `view` of it that works outside the trace.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch


@contextlib.contextmanager
def eager_layouts() -> Iterator[None]:
    select, has_cudnn = torch._C._select_conv_backend, torch._C._get_cudnn_enabled()

    def as_in_eager(*args: Any, **kwargs: Any) -> Any:
        during_trace = torch._C._get_cudnn_enabled()
        torch._C._set_cudnn_enabled(has_cudnn)
        try:
            return select(*args, **kwargs)
        finally:
            torch._C._set_cudnn_enabled(during_trace)

    with mock.patch.object(torch._C, "_select_conv_backend", as_in_eager):
        yield
