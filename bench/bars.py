"""The project's targets, in microseconds per replay on an H100 80GB HBM3."""

from typing import NamedTuple


class Target(NamedTuple):
    label: str
    peer: float  # the best on record, of PyTorch 2.11's CUDA graph, `torch.compile`, XLA and kernels by hand
    floor: float | None  # what the hardware allows
    bar: float
    goal: float


# For the geometric mean of the workloads that a pattern matches.
TARGETS = {
    "add_one": Target("An empty launch", 2.01, 1.97, 2.1, 2.0),
    "conv1d_block": Target("Conv1d, GroupNorm, Mish", 14.0, 5.5, 8.5, 6.0),
    "bmm/*": Target("Batched products, f16", 3.56, 2.0, 3.3, 2.6),
    "gemm/4096": Target("4096³ product, bf16", 174.7, 170, 190, 168),
    "conv/*/bn_relu": Target("ResNet-50's layers, f32", 63.4, 18, 38, 24),
    "conv_nhwc_f16/*/bn_relu": Target("ResNet-50's layers, f16", 23.5, 9, 16, 11.5),
    "unet/f32": Target("Policy U-Net, f32", 1_233, 105, 220, 125),
    "unet/f16": Target("Policy U-Net, f16", 1_082, 55, 160, 80),
    "denoise/f32": Target("100 denoising steps", 159_877, 8_100, 18_000, 10_000),
    "resnet50/b1": Target("ResNet-50, batch 1", 443, None, 300, 180),
    "resnet50/b32": Target("ResNet-50, batch 32", 1_383, 330, 1_150, 700),
    "mlp_train": Target("MLP training step", 306, 80, 220, 130),
}
BAR_US = {pattern: target.bar for pattern, target in TARGETS.items()} | {"bmm_bf16/*": TARGETS["bmm/*"].bar}
BAR_US |= {
    "sdpa/*": 33,
    "sdpa_backward/*": 165,
    "gemm/4096_tf32": 360,
    "gemm/4096_f32": 1_500,
    "conv_transpose/16x512x28-128": 150,
    "cumsum/256x150000": 200,
    "log_softmax/64x150000": 24,
    "argmax/100x32000": 8,
    "bicubic/96x128": 30,
    "attention/minilm_1x32": 105,
    "attention/bert_base_1x128": 240,
    "attention/bert_base_16x384": 2_400,
    "attention/vit_b16_b1": 310,
    "attention/vit_b16_b32": 2_450,
    "attention/gpt2_prefill_1024": 650,
    "attention/llama_prefill_4096": 4_400,
    "attention/act_policy": 300,
    "attention/pi0_expert_step": 450,
    "attention/pi0_policy": 12_500,
    "attention/sd15_unet": 5_600,
    "conv/sd_vae_decoder": 5_800,
    "conv/unet2d_512": 500,
    "conv/resnet18_groupnorm_96": 110,
    "convnext_tiny/b32": 1_500,
    "decode/lstm_100_steps": 420,
    "decode/135m_cache_in_buffers": 400,
    "decode/1b_cache_in_buffers": 1_050,
    "train/gpt2_8x1024": 18_000,
    "train/resnet50_b64": 12_300,
    "train/vit_s16_b64": 8_500,
    "train/small_mlp_b256": 30,
}

BLOCK_SPEED_UP = 2.5  # over PyTorch's CUDA graph, for the blocks with no target

DYNAMIC_SLOWDOWN = 1.25  # over the same shape, compiled statically
NEW_SHAPE_MS = 10
NETWORK_NEW_SHAPE_MS = 1
DYNAMIC_COMPILE_SLOWDOWN = 3  # from the module, with an empty cache

EPILOGUE_OVERHEAD = 0.05  # of the bare convolution's time

# Conv, BatchNorm and ReLU by layer: the faster of PyTorch 2.11's CUDA graph and of `torch.compile` with
# max-autotune and frozen weights. These are recorded, as the latter takes too long to compile in every run.
RECORDED_PEER_US = {
    "conv": [277.2, 54.7, 86.9, 142.6, 82.8, 52.9, 88.2, 54.7, 43.1, 44.7, 35.4, 27.4, 36.1],
    "conv_nhwc_f16": [117.9, 15.1, 31.1, 64.4, 12.4, 21.2, 31.9, 11.2, 22.4, 20.2, 10.0, 24.1, 18.4],
}

# Over PyTorch's CUDA graph, for networks with no target.
NETWORK_SPEED_UP = {
    "unet/b4_horizon32_actions7": 2.5,
    "unet/width512": 2.5,
    "mobilenet_v2/b1": 2.0,
    "efficientnet_b0/b1": 2.0,
    "sm_80/unet/f32": 1.0,
    "sm_80/resnet50/b1": 1.0,
    "sm_90/unet/f32": 1.0,
    "sm_90/resnet50/b1": 1.0,
}
NETWORK_LAUNCHES = {"unet/f32": 50, "resnet50/b1": 60, "mlp_train": 18}

# From `net` IR, untuned and with an empty cache, on 16 cores.
COMPILE_SECONDS = 15
COMPILE_GIGABYTES = 4
