"""Models that ONNX Runtime quantised give its results, as closely as its own runs agree or within 1%."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from torch import nn
from torchvision.models.resnet import BasicBlock

import ferrule
from harness.accuracy import relative_error
from harness.onnx_models import in_onnx_runtime

LEAST_BOUND = 0.01


def assert_as_close_as_its_own_runs(path, inputs, device, **options):
    plain, optimized = (in_onnx_runtime(path, inputs, optimizes=each)[0] for each in (False, True))
    found = ferrule.compile(path, device=device, **options)(*inputs.values())
    error = min(relative_error(found, plain), relative_error(found, optimized))
    own = relative_error(optimized, plain)
    print(f"the error is {error:.2e}, and {own:.2e} between ONNX Runtime's own runs")
    assert error <= max(own, LEAST_BOUND)


def small_resnet():
    torch.manual_seed(0)
    stem = [nn.Conv2d(3, 16, 7, 2, 3, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    shortcut = nn.Sequential(nn.Conv2d(16, 32, 1, 2, bias=False), nn.BatchNorm2d(32))
    blocks = [BasicBlock(16, 16), BasicBlock(16, 32, 2, shortcut)]
    model = nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 40))
    for _ in range(20):  # The norms learn their statistics, and so give the convolutions biases.
        model(torch.randn(2, 3, 32, 32) + 0.5)
    return model.eval()


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images):
        self._images = iter(images)

    def get_next(self):
        return next(({"x": image} for image in self._images), None)


@pytest.mark.parametrize(
    ("form", "activations", "op"),
    [("QDQ", "QInt8", "DequantizeLinear"), ("QOperator", "QUInt8", "QLinearAdd")],
)
def test_statically_quantised_resnet(form, activations, op, device):
    *images, x = np.random.default_rng(0).normal(0.5, 1, (5, 2, 3, 32, 32)).astype(np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(small_resnet(), (torch.tensor(x),), "float.onnx", input_names=["x"], dynamo=False)
    quantization.quantize_static(
        "float.onnx",
        "bytes.onnx",
        Calibration(images),
        quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType[activations],
    )
    assert op in {node.op_type for node in onnx.load("bytes.onnx").graph.node}
    assert_as_close_as_its_own_runs("bytes.onnx", {"x": x}, device)


def test_dynamically_quantised_sentence_encoder(device):
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        path = hf_hub_download(name, "onnx/model_quantized.onnx")
    except OSError as failure:
        pytest.skip(f"cannot download {name}: {failure}")
    tokens = np.int64([[101, 1996, 4937, 2938, 2006, 1996, 13523, 102]])
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
    # ONNX Runtime's attention is in f32, and a single code that rounds the other way spreads to all others.
    sizes = {"batch_size": 1, "sequence_length": 8}
    assert_as_close_as_its_own_runs(path, inputs, device, dims=sizes, precision="strict")
