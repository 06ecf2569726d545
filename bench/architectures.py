"""Models of four libraries as they are published, in f16, at the sizes that people deploy."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from models import library_model, network
from transformer_networks import transformers_model
from workload import Shape, Workload

TOKENS = range(1000, 30000)
TIME_STEP = range(500, 501)
SAMPLE_RATE = 16000


class Called(nn.Module):
    """Calls a model with its inputs by name, and gives one of its outputs."""

    def __init__(self, build: Callable[[], nn.Module], inputs: tuple[str, ...], output: str | None) -> None:
        super().__init__()
        self.model, self.inputs, self.output = build(), inputs, output

    def forward(self, *tensors: Tensor) -> Tensor:
        outputs = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        chosen: Tensor = outputs[self.output] if self.output else outputs
        return chosen


class Flux(nn.Module):
    """diffusers' transformer of that name, with the positions of a square image's patches."""

    patches: Tensor

    def __init__(self, side: int, **sizes: Any) -> None:
        super().__init__()
        self.model = _of_diffusers("FluxTransformer2DModel", **sizes)
        self.register_buffer("patches", torch.cartesian_prod(*(torch.arange(n) for n in (1, side, side))))

    def forward(self, latents: Tensor, text: Tensor, pooled: Tensor, time: Tensor) -> Tensor:
        words = self.patches.new_zeros(text.shape[1], 3)
        velocity: Tensor = self.model(latents, text, pooled, time.sigmoid(), self.patches, words).sample
        return velocity


def _of_diffusers(name: str, **sizes: Any) -> nn.Module:
    model: nn.Module = getattr(importlib.import_module("diffusers"), name)(**sizes)
    return model


def published(
    name: str,
    build: Callable[[], nn.Module],
    inputs: Mapping[str, Shape | tuple[Shape, range]],
    output: str | None = "last_hidden_state",
    *,
    copies_from_host: bool = False,
) -> Workload:
    """An input with a range holds integers."""
    shapes, integers = [], {}
    for position, each in enumerate(inputs.values()):
        match each:
            case (tuple() as shape, range() as span):
                shapes.append(shape)
                integers[position] = span
            case shape:
                shapes.append(shape)
    workload = network(name, partial(Called, build, tuple(inputs), output), shapes, torch.float16)
    return replace(
        workload, integers=integers, channels_last=True, is_heavy=True, copies_from_host=copies_from_host
    )


def transformer(model: str, **sizes: Any) -> Callable[[], nn.Module]:
    return partial(transformers_model, model, **sizes)


def _images(batch: int, height: int, width: int) -> dict[str, Shape]:
    return {"pixel_values": (batch, 3, height, width)}


_RESNET50 = {"model_type": "resnet", "out_features": ["stage4"]}
_VISION = [
    published("vision/dinov2_base", transformer("Dinov2Model", image_size=518), _images(4, 518, 518)),
    published(
        "vision/sam_vit_b",
        transformer("SamVisionModel", initializer_range=0.02),
        _images(1, 1024, 1024),
        copies_from_host=True,
    ),
    published(
        "vision/segformer_b2",
        transformer(
            "SegformerForSemanticSegmentation",
            hidden_sizes=[64, 128, 320, 512],
            depths=[3, 4, 6, 3],
            decoder_hidden_size=768,
            num_labels=150,
        ),
        _images(4, 512, 512),
        "logits",
    ),
    published(
        "vision/detr_resnet50",
        transformer("DetrModel", backbone_config=_RESNET50, init_std=0.08),
        _images(1, 800, 1066),
    ),
    published(
        "vision/depth_anything_small",
        transformer("DepthAnythingForDepthEstimation", initializer_range=0.05),
        _images(1, 518, 518),
        "predicted_depth",
    ),
    published(
        "vision/deeplabv3_resnet50",
        partial(library_model, "torchvision", "deeplabv3_resnet50", weights_backbone=None),
        {"x": (4, 3, 520, 520)},
        "out",
    ),
    published(
        "vision/r2plus1d_18",
        partial(library_model, "torchvision", "r2plus1d_18"),
        {"x": (4, 3, 16, 112, 112)},
        None,
    ),
    published(
        "vision/maxvit_tiny",
        partial(library_model, "timm", "maxvit_tiny_rw_224"),
        {"x": (32, 3, 224, 224)},
        None,
    ),
]
_WHISPER_SMALL = {
    "d_model": 768,
    **{f"{half}_layers": 12 for half in ("encoder", "decoder")},
    **{f"{half}_attention_heads": 12 for half in ("encoder", "decoder")},
    **{f"{half}_ffn_dim": 3072 for half in ("encoder", "decoder")},
}
_SPEECH = [
    published(
        "speech/whisper_small",
        transformer("WhisperModel", **_WHISPER_SMALL),
        {"input_features": (1, 80, 3000), "decoder_input_ids": ((1, 64), TOKENS)},
    ),
    published("speech/wav2vec2_base", transformer("Wav2Vec2Model"), {"input_values": (4, 10 * SAMPLE_RATE)}),
    published(
        "speech/parakeet_110m",
        transformer("ParakeetEncoder", hidden_size=512, num_hidden_layers=17, intermediate_size=2048),
        {"input_features": (4, 2000, 80)},
    ),
    published(
        "speech/hifigan",
        transformer("SpeechT5HifiGan", initializer_range=0.03),
        {"spectrogram": (1, 625, 80)},
        None,
    ),
]
_TEXT = [
    published(
        "text/t5_base",
        transformer("T5Model", d_model=768, d_ff=3072, num_layers=12, num_heads=12),
        {"input_ids": ((8, 512), TOKENS), "decoder_input_ids": ((8, 128), TOKENS)},
    ),
    published(
        "text/deberta_v3_base",
        transformer(
            "DebertaV2Model",
            hidden_size=768,
            num_hidden_layers=12,
            num_attention_heads=12,
            intermediate_size=3072,
            relative_attention=True,
            position_buckets=256,
            norm_rel_ebd="layer_norm",
            share_att_key=True,
            pos_att_type=["p2c", "c2p"],
            position_biased_input=False,
        ),
        {"input_ids": ((8, 256), TOKENS)},
        copies_from_host=True,
    ),
    published("text/modernbert_base", transformer("ModernBertModel"), {"input_ids": ((4, 1024), TOKENS)}),
    published(
        "text/qwen3_600m",
        transformer(
            "Qwen3Model",
            hidden_size=1024,
            intermediate_size=3072,
            num_hidden_layers=28,
            num_attention_heads=16,
            num_key_value_heads=8,
        ),
        {"input_ids": ((1, 1024), TOKENS)},
    ),
]
_GENERATION = [
    published(
        "generation/dit_xl",
        partial(_of_diffusers, "DiTTransformer2DModel", out_channels=8),
        {"hidden_states": (2, 4, 32, 32), "timestep": ((2,), TIME_STEP), "class_labels": ((2,), range(1000))},
        "sample",
    ),
    published(
        "generation/sd3_8_blocks",
        partial(
            _of_diffusers,
            "SD3Transformer2DModel",
            num_layers=8,
            num_attention_heads=24,
            caption_projection_dim=1536,
        ),
        {
            "hidden_states": (2, 16, 128, 128),
            "encoder_hidden_states": (2, 154, 4096),
            "pooled_projections": (2, 2048),
            "timestep": ((2,), TIME_STEP),
        },
        "sample",
    ),
    published(
        "generation/flux_3_blocks",
        partial(Flux, 64, num_layers=1, num_single_layers=2),
        {"latents": (1, 4096, 64), "text": (1, 512, 4096), "pooled": (1, 768), "time": (1,)},
        None,
    ),
    published(
        "generation/ddpm_256",
        partial(
            _of_diffusers,
            "UNet2DModel",
            block_out_channels=(128, 128, 256, 256, 512, 512),
            down_block_types=(*["DownBlock2D"] * 4, "AttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "AttnUpBlock2D", *["UpBlock2D"] * 4),
            attention_head_dim=None,
            downsample_padding=0,
        ),
        {"sample": (1, 3, 256, 256), "timestep": ((1,), TIME_STEP)},
        "sample",
    ),
]
ARCHITECTURES = [*_VISION, *_SPEECH, *_TEXT, *_GENERATION]
