"""The scales of `quantized_decomposed`, which are declared as float64. They are computed and used in f32."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from ferrule.composites import doubles
from ferrule.composites.doubles import Double
from ferrule.from_torch.forms.float64 import Rounded, nearest
from ferrule.from_torch.forms.step import Step
from ferrule.net.shapes import require

# The least scale of a token, if its range is symmetric.
_LEAST_TOKEN_SCALE = 1e-5
_LOW, _HIGH = -128, 127


def _range(x: Tensor) -> tuple[Tensor, Tensor]:
    """That of each row, widened to include 0."""
    return x.amin(-1, keepdim=True).clamp(max=0), x.amax(-1, keepdim=True).clamp(min=0)


def _of_tensor(x: Tensor, low: int, high: int, least: float, _dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    bottom, top = _range(x.flatten())
    scale = ((top - bottom) / (high - low)).clamp(min=least)
    return scale, (low - (bottom / scale).round()).clamp(low, high).long()


def _of_tensor_symmetric(
    x: Tensor, low: int, high: int, least: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    scale = (x.abs().flatten().amax(0, keepdim=True) / ((high - low) / 2)).clamp(min=least)
    return scale, torch.full((1,), 128 if dtype is torch.uint8 else 0)


def _of_tokens(x: Tensor, _dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    bottom, top = _range(x)
    scale = ((top - bottom) / (_HIGH - _LOW)).clamp(min=torch.finfo(torch.float32).eps)
    below, above = bottom / scale, top / scale
    zero = torch.where((_LOW + below) + (_HIGH + above) > 0, _LOW - below, _HIGH - above)
    return scale, zero.clamp(_LOW, _HIGH).round().long()


def _of_tokens_symmetric(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    require(dtype is torch.int8, "the codes must be int8")
    largest = x.abs().amax(-1, keepdim=True)
    scale = (largest.float() if x.dtype is torch.float16 else largest).clamp(min=_LEAST_TOKEN_SCALE) / _HIGH
    return scale, torch.zeros_like(scale, dtype=torch.int64)


# Each gives a scale and a zero point.
CHOOSERS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "quantized_decomposed.choose_qparams.tensor": _of_tensor,
    "quantized_decomposed.choose_qparams_per_token.default": _of_tokens_symmetric,
    "quantized_decomposed.choose_qparams_per_token_asymmetric.default": _of_tokens,
    "quantized_decomposed.choose_qparams_symmetric.tensor": _of_tensor_symmetric,
}


def _is_wide(operand: Any) -> bool:
    return isinstance(operand, Double | Rounded) or (
        isinstance(operand, Tensor) and operand.dtype is torch.float64
    )


def claims(node: fx.Node, operands: Sequence[Any]) -> bool:
    op = str(node.target)
    return op in CHOOSERS or (op.startswith("quantized_decomposed.") and any(map(_is_wide, operands)))


def translate(step: Step) -> Any:
    def narrowed(x: Double | Rounded | Tensor) -> Any:
        if isinstance(x, Tensor):
            return x.float() if _is_wide(x) else x
        return nearest(step, x)

    if chooser := CHOOSERS.get(str(step.op)):
        scale, zero = step.inline(chooser, *step.operands)
        return [doubles.of(scale), zero]
    return step.apply(narrowed, Double | Rounded | Tensor)
