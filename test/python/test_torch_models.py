"""Whole networks, through torch.export and through ONNX, against PyTorch in float64."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from torch import nn

import ferrule
from harness.networks import assert_within_bound
from locations import EXAMPLES
from networks import PolicySampler, PolicyUNet, calibrate

ROUTES = ["torch", "onnx"]
POLICY_INPUTS = PolicyUNet.input_shapes()
vision = torchvision.models


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.SiLU())
        self.head = nn.Sequential(nn.Conv2d(16, 2, 1), nn.Upsample(scale_factor=2))

    def forward(self, x):
        skip = self.down(x)
        up = F.interpolate(self.middle(skip), skip.shape[2:], mode="bilinear")
        return self.head(torch.cat([up, skip], 1))


def encoder():
    layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2)


def convnext():
    stages = [vision.convnext.CNBlockConfig(16, 32, 1), vision.convnext.CNBlockConfig(32, None, 1)]
    return vision.ConvNeXt(stages, stochastic_depth_prob=0.1, layer_scale=1.0, num_classes=10)


def images(side):
    return [(1, 3, side, side)]


# Each network, then the shapes of its inputs.
FULL = {
    "resnet50": (vision.resnet50, images(224)),
    "mobilenet_v2": (vision.mobilenet_v2, images(224)),
    "efficientnet_b0": (vision.efficientnet_b0, images(224)),
    "vit_b_16": (vision.vit_b_16, images(224)),
    "policy_unet": (PolicyUNet, POLICY_INPUTS),
}
SMALL = {
    "resnet50": (vision.resnet50, images(32)),
    "mobilenet_v2": (vision.mobilenet_v2, images(32)),
    "efficientnet_b0": (vision.efficientnet_b0, images(32)),
    "vit": (lambda: vision.VisionTransformer(32, 16, 2, 4, 64, 128), images(32)),
    "policy_unet": (lambda: PolicyUNet(width=16), POLICY_INPUTS),
    "convnext": (convnext, images(16)),
    "densenet": (lambda: vision.DenseNet(8, (2, 2), 16), images(32)),
    "encoder": (encoder, [(2, 6, 32)]),
    "unet": (UNet, images(12)),
}


def check(network, route, device, precision):
    build, shapes = network
    torch.manual_seed(0)
    model = calibrate(build(), *(torch.randn(8, *shape[1:]) for shape in shapes)).requires_grad_(False)
    first, second = (tuple(torch.randn(shape) for shape in shapes) for _ in range(2))

    if route == "onnx":
        torch.onnx.export(model, first, "model.onnx", verbose=False)
        compiled = ferrule.compile("model.onnx", device=device, precision=precision)
    else:
        compiled = ferrule.compile(model, second, device=device, precision=precision)

    assert_within_bound(compiled(*first), model, first, second, precision, device)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["strict", "tf32"])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", FULL)
def test_full_size(name, route, precision):
    check(FULL[name], route, "cuda", precision)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", SMALL)
def test_small_size(name, route):
    check(SMALL[name], route, "sim", "strict")


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize(
    ("name", "route"),
    [("policy_unet", "torch"), ("convnext", "torch"), ("encoder", "torch"), ("unet", "onnx")],
)
def test_small_size_in_16_bits(name, route, device, precision):
    check(SMALL[name], route, device, precision)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["resnet50", "policy_unet"])
def test_full_size_in_16_bits(name, precision):
    check(FULL[name], "torch", "cuda", precision)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "network",
    [
        (lambda: PolicyUNet(actions=7), PolicyUNet.input_shapes(batch=4, horizon=32, actions=7)),
        (lambda: PolicyUNet(width=512), POLICY_INPUTS),
    ],
    ids=["batch4", "width512"],
)
def test_other_sizes_of_the_policy(network):
    check(network, "torch", "cuda", "strict")


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["strict", "tf32"])
def test_full_sampler(precision):
    check((PolicySampler, PolicySampler.input_shapes()), "torch", "cuda", precision)


@pytest.mark.parametrize("precision", ["strict", "f16"])
def test_small_sampler(device, precision):
    check((lambda: PolicySampler(3, width=16), PolicySampler.input_shapes(3)), "torch", device, precision)


def test_example_runs_the_sampler(device):
    command = [
        sys.executable,
        EXAMPLES / "diffusion_policy.py",
        "--steps=4",
        "--width=16",
        "--device",
        device,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Matches PyTorch" in result.stdout
    assert (" ms " in result.stdout) == (device == "cuda")


def test_example_classifies_an_image():
    name = "timm/resnet18.a1_in1k"
    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name, file)
    except OSError as failure:
        pytest.skip(f"cannot download {name}: {failure}")
    stripes = np.indices((80, 80, 3))[1] // 8 % 2 * 255
    Image.fromarray(stripes.astype(np.uint8)).save("stripes.png")

    command = [sys.executable, EXAMPLES / "classify.py", "stripes.png", "--device=sim", "--size=64"]
    result = subprocess.run([*command, "--precision=strict"], capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Matches PyTorch" in result.stdout
