"""Networks with norms over whole images. Each returns one tensor, and can be pickled."""

import importlib
import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _double_conv(channels_in: int, channels_out: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in channels_in, channels_out:
        conv = nn.Conv2d(channels, channels_out, 3, padding=1)
        layers += [conv, nn.InstanceNorm2d(channels_out, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class UNet2d(nn.Module):
    """A U-Net for segmentation, with instance norms, max pools and transposed convolutions."""

    def __init__(self, widths: Sequence[int], classes: int = 4) -> None:
        super().__init__()
        self.downs = nn.ModuleList(itertools.starmap(_double_conv, itertools.pairwise([3, *widths])))
        self.lifts = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.ups = nn.ModuleList(_double_conv(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.downs:
            x = down(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for lift, up, skip in zip(self.lifts, self.ups, skips[-2::-1], strict=True):
            x = up(torch.cat([lift(x), skip], 1))
        scores: Tensor = self.head(x)
        return scores


class VaeDecoder(nn.Module):
    """The half of diffusers' autoencoder that turns latents into an image."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        whole = importlib.import_module("diffusers").AutoencoderKL(  # Only these workloads need it.
            block_out_channels=tuple(widths),
            layers_per_block=2,
            down_block_types=("DownEncoderBlock2D",) * len(widths),
            up_block_types=("UpDecoderBlock2D",) * len(widths),
        )
        self.post_quant_conv, self.decoder = whole.post_quant_conv, whole.decoder

    def forward(self, latents: Tensor) -> Tensor:
        image: Tensor = self.decoder(self.post_quant_conv(latents))
        return image


class DiffusionUNet(nn.Module):
    """diffusers' noise predictor, whose default sizes are those of Stable Diffusion 1.5."""

    def __init__(self, **sizes: Any) -> None:
        super().__init__()
        self.unet = importlib.import_module("diffusers").UNet2DConditionModel(**sizes)

    def forward(self, latents: Tensor, step: Tensor, text: Tensor) -> Tensor:
        noise: Tensor = self.unet(latents, step, text).sample
        return noise


def resnet18_with_group_norms() -> nn.Module:
    """As in the image encoders of robot policies."""
    models = importlib.import_module("torchvision").models
    resnet: nn.Module = models.resnet18(norm_layer=lambda channels: nn.GroupNorm(channels // 16, channels))
    del resnet._norm_layer  # A lambda cannot be pickled.
    return resnet
