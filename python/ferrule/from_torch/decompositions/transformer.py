"""The fused layer of `nn.TransformerEncoder`."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ferrule.from_torch.decompositions.table import decomposes

_KEY_PADDING_MASK = 1


@decomposes(torch.ops.aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_scale: Tensor,
    first_shift: Tensor,
    second_scale: Tensor,
    second_shift: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    """Dynamo records this fused op where no gradient is needed."""

    def attend(x: Tensor) -> Tensor:
        q, k, v = F.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        scores = (q * (width // heads) ** -0.5) @ k.mT
        if mask is not None:
            hidden = mask.bool()  # The fused op reads even a float mask as a condition.
            if mask_type == _KEY_PADDING_MASK and mask.ndim == 2:
                hidden = hidden[:, None, None]
            scores = scores.masked_fill(hidden, -math.inf)
        return F.linear((scores.softmax(-1) @ v).transpose(1, 2).flatten(2), out_weight, out_bias)

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, up_weight, up_bias)
        return F.linear(F.gelu(hidden) if use_gelu else F.relu(hidden), down_weight, down_bias)

    def residual(x: Tensor, block: Callable[[Tensor], Tensor], scale: Tensor, shift: Tensor) -> Tensor:
        if norm_first:
            return x + block(F.layer_norm(x, [width], scale, shift, epsilon))
        return F.layer_norm(x + block(x), [width], scale, shift, epsilon)

    return residual(residual(x, attend, first_scale, first_shift), feed_forward, second_scale, second_shift)
