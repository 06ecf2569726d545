"""The peers' best times on record and the hardware's floors, in microseconds per replay on one card.

A run times neither XLA nor Inductor's max-autotune, which compiles for too long, and it may skip Inductor
altogether. These records keep a lead from being taken over a slower peer.
"""

CARD = "NVIDIA H100 80GB HBM3"

# The fastest of PyTorch 2.11's CUDA graph, Inductor with max-autotune, XLA and kernels written by hand.
_TUNED_PEERS = {
    "add_one": 2.01,
    "conv1d_block": 14.01,  # by hand
    "bmm/16x32x32x128": 2.89,
    "bmm/16x64x64x128": 3.33,
    "bmm/16x80x80x128": 3.75,
    "bmm/32x128x128x256": 4.25,
    "bmm/32x64x64x256": 3.75,
    "gemm/4096": 173,
    "unet/f32": 1_233.48,
    "unet/f16": 1_081.6,
    "denoise/f32": 123_300,  # 100 times its U-Net's
    "resnet50/b1": 442.75,
    "resnet50/b32": 1_382.64,  # XLA
    "mlp_train": 306.08,  # XLA
}

# Likewise, for each of ResNet-50's layers with BatchNorm and ReLU.
_CONVS = {
    "conv": [277.2, 54.7, 86.9, 142.6, 82.8, 52.9, 88.2, 54.7, 43.1, 44.7, 35.4, 27.4, 36.1],
    "conv_nhwc_f16": [117.9, 15.1, 31.1, 64.4, 12.4, 21.2, 31.9, 11.2, 22.4, 20.2, 10.0, 24.1, 18.4],
}

# Inductor in its default mode.
_INDUCTOR = {
    "attention/act_policy": 565,
    "attention/bert_base_16x384": 2_912.8,
    "attention/bert_base_1x128": 433,
    "attention/gpt2_prefill_1024": 870,
    "attention/llama_prefill_4096": 6_061,
    "attention/minilm_1x32": 152,
    "attention/pi0_expert_step": 1_147,
    "attention/pi0_policy": 22_351.2,
    "attention/sd15_unet": 6_371.4,
    "attention/vit_b16_b1": 544,
    "attention/vit_b16_b32": 3_054.9,
    "conv/resnet18_groupnorm_96": 217,
    "conv/sd_vae_decoder": 7_684.4,
    "conv/unet2d_512": 659,
    "convnext_tiny/b32": 2_202.5,
    "train/gpt2_8x1024": 18_692.2,
    "train/resnet50_b64": 12_753.4,
    "train/small_mlp_b256": 84.1,
    "train/vit_s16_b64": 9_185.6,
    "decode/135m_cache_in_buffers": 1_171.4,  # with weights that were not frozen
    "decode/1b_cache_in_buffers": 1_589.8,  # with its cache as an input
    "vision/dinov2_base": 3_052,
    "vision/sam_vit_b": 4_393,
    "vision/segformer_b2": 3_431,
    "vision/detr_resnet50": 1_568,
    "vision/depth_anything_small": 1_032,
    "vision/deeplabv3_resnet50": 4_164,
    "vision/r2plus1d_18": 1_871,
    "vision/maxvit_tiny": 5_544,
    "speech/whisper_small": 2_671,
    "speech/wav2vec2_base": 5_728,
    "speech/parakeet_110m": 2_250,
    "speech/hifigan": 2_330,
    "text/t5_base": 5_912,
    "text/deberta_v3_base": 2_176,
    "text/modernbert_base": 6_030,
    "text/qwen3_600m": 3_694,
    "generation/dit_xl": 2_394,
    "generation/sd3_8_blocks": 13_242,
    "generation/flux_3_blocks": 7_196,
    "generation/ddpm_256": 2_932,
    "convnext_tiny/b1": 503,
    "regnety_016/b1": 1_425,
    "regnety_016/b32": 3_432,
    "densenet121/b1": 890,
    "densenet121/b32": 2_420,
    "inception_v3/b1": 628,
    "inception_v3/b32": 1_991,
    "swin_tiny_patch4_window7_224/b1": 492,
    "swin_tiny_patch4_window7_224/b32": 2_863,
}

# PyTorch's CUDA graph.
_GRAPH = {
    "decode/lstm_100_steps": 688.6,
    "linear/6304x768x3072/gelu": 78.3,
    "linear/100352x96x384/gelu": 99.5,
    "linear/16x4096x4096": 10.2,
    "linear/32x4096x4096": 8.9,
    "linear/48x4096x256/norm": 10.2,
    "gemm/4096_tf32": 334,
    "gemm/4096_f32": 2_659.6,
    "conv_transpose/16x512x28-128": 175,
    "cumsum/256x150000": 427,
    "log_softmax/64x150000": 26.9,
    "argmax/100x32000": 10.0,
    "bicubic/96x128": 75,
}

# The faster of cuDNN and FlashAttention-2: the forward pass alone, and with the backward one.
_ATTENTION = {
    "1x12x12x128x128x64": (5.8, 18.9),
    "1x12x12x197x197x64": (7.5, 24.4),
    "32x12x12x197x197x64": (25.9, 115.3),
    "1x8x8x1500x1500x64": (20.3, 70.0),
    "2x8x8x4096x4096x40": (168.2, 574.7),
    "2x8x8x4096x77x40": (14.4, 130.5),
    "3x16x16x256x256x72": (9.9, 34.2),
    "1x8x1x51x819x256": (14.1, 46.1),
    "8x12x12x1024x1024x64_causal": (47.3, 201.4),
    "1x32x8x4096x4096x128_causal": (258.4, 1059.0),
    "4x16x16x4096x4096x128": (817.3, 3506.3),
    "1x32x8x1x8192x128": (12.9, 173.3),
}

RECORDED_US: dict[str, float] = {
    **_TUNED_PEERS,
    **{f"{kind}/{layer}/bn_relu": us for kind, times in _CONVS.items() for layer, us in enumerate(times)},
    **_INDUCTOR,
    **_GRAPH,
    **{f"sdpa/{shape}": us for shape, (us, _) in _ATTENTION.items()},
    **{f"sdpa_backward/{shape}": us for shape, (_, us) in _ATTENTION.items()},
}

# The first two are measured. The others are bytes at 3 TB/s, or arithmetic at 800 TFLOP/s (400 for TF32).
# That of a pattern is for the geometric mean of its workloads.
FLOOR_US: dict[str, float] = {
    "add_one": 1.97,
    "conv1d_block": 5.5,
    "bmm/*": 2.0,
    "gemm/4096": 170,
    "conv/*/bn_relu": 18,
    "conv_nhwc_f16/*/bn_relu": 9,
    "unet/f32": 105,
    "unet/f16": 55,
    "denoise/f32": 8_100,
    "resnet50/b32": 330,
    "convnext_tiny/b32": 360,
    "attention/bert_base_1x128": 57,
    "attention/bert_base_16x384": 1_410,
    "attention/vit_b16_b1": 57,
    "attention/vit_b16_b32": 1_400,
    "attention/gpt2_prefill_1024": 240,
    "attention/llama_prefill_4096": 2_830,
    "attention/pi0_expert_step": 208,
    "attention/pi0_policy": 5_800,
    "attention/sd15_unet": 2_000,
    "conv/sd_vae_decoder": 3_100,
    "decode/135m_cache_in_buffers": 90,
    "decode/1b_cache_in_buffers": 824,
    "mlp_train": 80,
    "train/gpt2_8x1024": 8_300,
    "train/resnet50_b64": 2_000,
    "train/vit_s16_b64": 2_200,
}
