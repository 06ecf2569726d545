"""Makes a backward pass through a compiled model fail, where it would otherwise lose gradients."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from ferrule.errors import GradientError


class _NoBackward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, run: Callable[[], list[torch.Tensor]], *_: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        outputs = [output.detach() for output in run()]  # Autograd forbids in-place ops on views made here.
        ctx.mark_non_differentiable(*(output for output in outputs if not output.is_floating_point()))
        return tuple(outputs)

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise GradientError(
            "ferrule.compile is for inference only, so no gradient can pass through this model; "
            "call it under torch.no_grad(), or detach its outputs"
        )


def without_backward(run: Callable[[], list[Any]], sources: Sequence[torch.Tensor]) -> list[Any]:
    """`run()`, with results that depend on `sources` as far as autograd can tell."""
    if not torch.is_grad_enabled():
        return run()
    return list(_NoBackward.apply(run, *sources))  # type: ignore[no-untyped-call]
