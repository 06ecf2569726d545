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

EPILOGUE_OVERHEAD = 0.05  # of the bare convolution's time

# Conv, BatchNorm and ReLU by layer: the faster of PyTorch 2.11's CUDA graph and of `torch.compile` with
# max-autotune and frozen weights. These are recorded, as the latter takes too long to compile in every run.
RECORDED_PEER_US = {
    "conv": [277.2, 54.7, 86.9, 142.6, 82.8, 52.9, 88.2, 54.7, 43.1, 44.7, 35.4, 27.4, 36.1],
    "conv_nhwc_f16": [117.9, 15.1, 31.1, 64.4, 12.4, 21.2, 31.9, 11.2, 22.4, 20.2, 10.0, 24.1, 18.4],
}
