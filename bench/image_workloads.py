"""Networks with norms over whole images, in f16 and channels last."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

from image_networks import DiffusionUNet, UNet2d, VaeDecoder, resnet18_with_group_norms
from models import network
from workload import Shape, Workload

TEXT_TOKENS, TEXT_WIDTH = 77, 768
TIME_STEP = 500


def _network(name: str, build: Callable[[], nn.Module], *shapes: Shape) -> Workload:
    return replace(network(name, build, list(shapes), torch.float16), channels_last=True)


def unet2d(side: int, widths: Sequence[int] = (32, 64, 128, 256)) -> Workload:
    return _network(f"conv/unet2d_{side}", partial(UNet2d, widths), (1, 3, side, side))


def group_norm_resnet(side: int) -> Workload:
    return _network(f"conv/resnet18_groupnorm_{side}", resnet18_with_group_norms, (2, 3, side, side))


def vae_decoder(side: int = 64, widths: Sequence[int] = (128, 256, 512, 512)) -> Workload:
    """`side` is the latents'."""
    return _network("conv/sd_vae_decoder", partial(VaeDecoder, widths), (1, 4, side, side))


def diffusion_unet(side: int = 64, **sizes: Any) -> Workload:
    """One denoising step with guidance, and so at batch 2."""
    module = partial(DiffusionUNet, cross_attention_dim=TEXT_WIDTH, **sizes)
    workload = _network("attention/sd15_unet", module, (2, 4, side, side), (2,), (2, TEXT_TOKENS, TEXT_WIDTH))
    return replace(workload, integers={1: range(TIME_STEP, TIME_STEP + 1)})
