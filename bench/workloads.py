"""What is timed."""

from dataclasses import replace

import torch

from architectures import ARCHITECTURES
from attention_gradients import with_backward
from dynamic_workloads import IMAGE_RANGES, TEXT_RANGES, compare
from image_workloads import diffusion_unet, group_norm_resnet, unet2d, vae_decoder
from layer_workloads import argmax, bicubic, cumsum, f32_product, log_softmax, transposed_conv
from mixed_workloads import classifier_training, gpt2_training, small_mlp_training
from models import (
    Layer,
    add_one,
    classifier,
    conv,
    conv_block,
    dynamic_matmul,
    lstm,
    matmul,
    mlp_training,
    policy_sampler,
    policy_unet,
    policy_unet_training,
)
from transformer_workloads import (
    action_chunker,
    action_expert,
    attention,
    decoder,
    encoder,
    flow_policy,
    linear,
    prefill,
    vit,
)

RESNET50_LAYERS = [
    Layer(224, 3, 7, 64, 2),
    Layer(56, 64, 1, 64, 1),
    Layer(56, 64, 3, 64, 1),
    Layer(56, 64, 1, 256, 1),
    Layer(56, 256, 1, 128, 2),
    Layer(28, 128, 3, 128, 1),
    Layer(28, 128, 1, 512, 1),
    Layer(28, 512, 1, 256, 2),
    Layer(14, 256, 3, 256, 1),
    Layer(14, 256, 1, 1024, 1),
    Layer(14, 1024, 1, 512, 2),
    Layer(7, 512, 3, 512, 1),
    Layer(7, 512, 1, 2048, 1),
]

# The batch, then m, n and k.
BMM_SHAPES = [(16, 32, 32, 128), (16, 64, 64, 128), (16, 80, 80, 128), (32, 128, 128, 256), (32, 64, 64, 256)]

# As in MobileNet and ResNeXt. Each batch makes the data, even in f16, too large to stay in the L2 cache.
GROUPED_LAYERS = {
    "depthwise{}/3x3": Layer(56, 144, 3, 144, 1, padding=1, groups=144, batch=64),
    "depthwise{}/3x3s2": Layer(112, 96, 3, 96, 2, padding=1, groups=96, batch=64),
    "depthwise{}/5x5": Layer(28, 240, 5, 240, 1, padding=2, groups=240, batch=128),
    "grouped{}/32x4": Layer(56, 128, 3, 128, 1, padding=1, groups=32, batch=64),
    "grouped{}/32x16": Layer(14, 512, 3, 512, 1, padding=1, groups=32, batch=256),
}

BLOCKS = [
    add_one(),
    conv_block(1, 1024, 1024, 4, name="conv1d_block"),
    conv_block(1, 256, 256, 16),
    conv_block(1, 512, 512, 8),
    conv_block(1, 2048, 512, 4),
    conv_block(1, 2, 256, 16),
    conv_block(2, 384, 768, 6),
]
CONVS = [conv(f"conv/{index}/bn_relu", layer, "bn_relu") for index, layer in enumerate(RESNET50_LAYERS)]
HALF_CONVS = [
    conv(f"conv_nhwc_f16/{index}/bn_relu", layer, "bn_relu", torch.float16, channels_last=True)
    for index, layer in enumerate(RESNET50_LAYERS)
]
MATMULS = [
    *(
        matmul(f"{family}/{batch}x{m}x{n}x{k}", (batch,), m, n, k, dtype)
        for family, dtype in [("bmm", torch.float16), ("bmm_bf16", torch.bfloat16)]
        for batch, m, n, k in BMM_SHAPES
    ),
    matmul("gemm/4096", (), 4096, 4096, 4096, torch.bfloat16),
]
DYNAMIC = [dynamic_matmul(f"bmm_dynamic/{b}x{m}x{n}x{k}", b, m, n, k) for b, m, n, k in BMM_SHAPES]
GROUPED_CONVS = [
    conv(name.format(suffix), layer, "conv", dtype, channels_last=bool(suffix))
    for suffix, dtype in [("", torch.float32), ("_nhwc_f16", torch.float16)]
    for name, layer in GROUPED_LAYERS.items()
]
_NETWORKS = [
    policy_unet("unet/f32"),
    policy_unet("unet/f16", torch.float16),
    policy_sampler("denoise/f32"),
    classifier("resnet50", 1),
    classifier("resnet50", 32),
    policy_unet("unet/b4_horizon32_actions7", batch=4, horizon=32, actions=7),
    policy_unet("unet/width512", width=512),
    classifier("mobilenet_v2", 1),
    classifier("efficientnet_b0", 1),
    *(
        replace(network, name=f"{target}/{network.name}", target=target)
        for target in ("sm_80", "sm_90")
        for network in (policy_unet("unet/f32"), classifier("resnet50", 1))
    ),
]
NETWORKS = [replace(each, compile_is_timed=True) for each in _NETWORKS]
TRAINING = [mlp_training("mlp_train"), policy_unet_training("unet_train/b64")]
TIMM = [
    classifier(model, batch, side, library="timm")
    for model, side in [
        ("convnext_tiny", 224),
        ("regnety_016", 224),
        ("densenet121", 224),
        ("inception_v3", 299),
        ("swin_tiny_patch4_window7_224", 224),
    ]
    for batch in (1, 32)
]
ATTENTION = [
    attention(1, 12, 12, 128, 128, 64),
    attention(1, 12, 12, 197, 197, 64),
    attention(32, 12, 12, 197, 197, 64),
    attention(1, 8, 8, 1500, 1500, 64),
    attention(2, 8, 8, 4096, 4096, 40),
    attention(2, 8, 8, 4096, 77, 40),
    attention(3, 16, 16, 256, 256, 72),
    attention(1, 8, 1, 51, 819, 256),
    attention(8, 12, 12, 1024, 1024, 64, causal=True),
    attention(1, 32, 8, 4096, 4096, 128, causal=True),
    attention(4, 16, 16, 4096, 4096, 128),
    attention(1, 32, 8, 1, 8192, 128),
]
ATTENTION_BACKWARD = [with_backward(each) for each in ATTENTION]
LINEAR = [
    linear(6304, 768, 3072, "gelu"),
    linear(100352, 96, 384, "gelu"),
    linear(16, 4096, 4096),
    linear(32, 4096, 4096),
    linear(48, 4096, 256, "norm"),
]
_MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
COMPARISONS = [
    *compare("minilm", encoder("minilm", 8, 128, **_MINILM), TEXT_RANGES, [(1, 32), (8, 128), (32, 500)]),
    *compare(
        "resnet50", classifier("resnet50", 1), IMAGE_RANGES, [(1, 224, 224), (1, 480, 640), (16, 320, 320)]
    ),
]
DYNAMIC_NETWORKS = [workload for each in COMPARISONS for workload in (each.dynamic, each.static)]
TRANSFORMERS = [
    encoder("minilm_1x32", 1, 32, **_MINILM),
    encoder("bert_base_1x128", 1, 128),
    encoder("bert_base_16x384", 16, 384),
    vit(1),
    vit(32),
    prefill("gpt2_prefill_1024", "GPT2Model", 1024),
    prefill(
        "llama_prefill_4096",
        "LlamaModel",
        4096,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=4,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
    ),
    action_chunker(),
    action_expert(),
]
LAYERS = [
    f32_product("gemm/4096_tf32", 4096, "tf32"),
    f32_product("gemm/4096_f32", 4096, "auto"),
    transposed_conv(16, 512, 28, 128),
    cumsum(256, 150_000),
    log_softmax(64, 150_000),
    argmax(100, 32_000),
    bicubic(96, 128),
]
IMAGES = [vae_decoder(), unet2d(512), group_norm_resnet(96)]
DECODE = [lstm(100), decoder("135m", 30, 576, 1536, 9, 3, 49152)]
LARGE = [
    replace(each, is_heavy=True)
    for each in (flow_policy(), diffusion_unet(), decoder("1b", 16, 2048, 8192, 32, 8, 128256))
]
MIXED_TRAINING = [
    replace(gpt2_training(8, 1024), is_heavy=True),
    replace(classifier_training("resnet50", "resnet50", 64), is_heavy=True),
    replace(classifier_training("vit_s16", "vit_small_patch16_224", 64), is_heavy=True),
    small_mlp_training(256),
]

WORKLOADS = {
    each.name: each
    for each in [
        *BLOCKS,
        *CONVS,
        *HALF_CONVS,
        *MATMULS,
        *DYNAMIC,
        *DYNAMIC_NETWORKS,
        *GROUPED_CONVS,
        *NETWORKS,
        *ATTENTION,
        *ATTENTION_BACKWARD,
        *LINEAR,
        *LAYERS,
        *TRANSFORMERS,
        *DECODE,
        *IMAGES,
        *LARGE,
        *TRAINING,
        *MIXED_TRAINING,
        *TIMM,
        *ARCHITECTURES,
    ]
}
