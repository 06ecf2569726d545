"""The project's targets, in microseconds per replay on an H100 80GB HBM3."""

BLOCK_US = {"add_one": 2.1, "conv1d_block": 8.5}
BLOCK_SPEED_UP = 2.5  # over PyTorch's CUDA graph, for the other blocks

# The geometric mean of the workloads that a pattern matches.
MEAN_US = {
    "conv/*/bn_relu": 38.0,
    "conv_nhwc_f16/*/bn_relu": 16.0,
    "bmm/*": 3.3,
    "bmm_bf16/*": 3.3,
    "gemm/4096": 190.0,
}

DYNAMIC_SLOWDOWN = 1.25  # over the same shape, compiled statically
NEW_SHAPE_MS = 10

EPILOGUE_OVERHEAD = 0.05  # of the bare convolution's time

# Conv, BatchNorm and ReLU by layer: the faster of PyTorch 2.11's CUDA graph and of `torch.compile` with
# max-autotune and frozen weights. These are recorded, as the latter takes too long to compile in every run.
RECORDED_PEER_US = {
    "conv": [277.2, 54.7, 86.9, 142.6, 82.8, 52.9, 88.2, 54.7, 43.1, 44.7, 35.4, 27.4, 36.1],
    "conv_nhwc_f16": [117.9, 15.1, 31.1, 64.4, 12.4, 21.2, 31.9, 11.2, 22.4, 20.2, 10.0, 24.1, 18.4],
}

# A whole network has a bar on its time, or else on its speed-up over PyTorch's CUDA graph.
NETWORK_US = {
    "unet/f32": 220,
    "unet/f16": 160,
    "denoise/f32": 18_000,
    "resnet50/b1": 300,
    "resnet50/b32": 1_150,
    "mlp_train": 220,
}
NETWORK_SPEED_UP = {
    "unet/b4_horizon32_actions7": 2.5,
    "unet/width512": 2.5,
    "mobilenet_v2/b1": 2.0,
    "efficientnet_b0/b1": 2.0,
    "sm_80/unet/f32": 1.0,
    "sm_80/resnet50/b1": 1.0,
}
NETWORK_LAUNCHES = {"unet/f32": 50, "resnet50/b1": 60, "mlp_train": 18}

# From `net` IR, untuned and with an empty cache, on 16 cores.
COMPILE_SECONDS = 15
COMPILE_GIGABYTES = 4

# The recorded best peer: `torch.compile`, but PyTorch's graph for the sampler, and XLA at batch 32
# and for the MLP, where PyTorch's graph took 362.
RECORDED_NETWORK_PEER_US = {
    "unet/f32": 1_233,
    "unet/f16": 1_082,
    "denoise/f32": 159_877,
    "resnet50/b1": 443,
    "resnet50/b32": 1_383,
    "mlp_train": 306,
}
