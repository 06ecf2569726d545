"""A norm over images gets its statistics from the convolution that makes them."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import ferrule
from harness import driver

# Each is the images' count and side, the filters, the window, the type, and then the norm.
LAYERS = {
    "groups": (1, 128, 16, 1, torch.float16, lambda: nn.GroupNorm(4, 16)),
    "instances_within_tiles": (2, 91, 16, 3, torch.float32, lambda: nn.InstanceNorm2d(16, affine=True)),
    "one_group": (2, 64, 24, 1, torch.bfloat16, lambda: nn.GroupNorm(1, 24)),
}
BOUNDS = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}

pytestmark = pytest.mark.usefixtures("seeded")


def run_shared(module, x, device):
    model = ferrule.compile(module.eval().requires_grad_(False), (x,), device=device, precision="strict")
    assert "its statistics come from the product before it" in model.explain()
    return model(x.cuda() if device == "cuda" else x).cpu()


def assert_as_close_as_pytorch(module, x, device):
    found, exact = run_shared(module, x, device), copy.deepcopy(module).double()(x.double())
    ours, theirs = (float((y.double() - exact).norm() / exact.norm()) for y in (found, module(x)))
    assert ours < max(BOUNDS[x.dtype], 2 * theirs)


@pytest.mark.parametrize("name", LAYERS)
def test_agrees_with_pytorch(name, device):
    images, side, filters, window, dtype, norm = LAYERS[name]
    x = torch.randn(images, 8, side, side) * torch.arange(1, images + 1).view(-1, 1, 1, 1) + 1
    first, last = nn.Conv2d(8, filters, window, padding="same"), nn.Conv2d(filters, 8, 1)
    module = nn.Sequential(first, norm(), nn.SiLU(), last).to(dtype)
    assert_as_close_as_pytorch(module, x.to(dtype, memory_format=torch.channels_last), device)


def test_the_phases_of_a_transposed_convolution_share_their_groups(device):
    module = nn.Sequential(nn.ConvTranspose2d(8, 16, 2, 2), nn.GroupNorm(4, 16))
    x = torch.randn(2, 8, 48, 48) + 1
    assert_as_close_as_pytorch(module, x.to(memory_format=torch.channels_last), device)


def test_a_large_mean_leaves_the_variance_and_a_constant_has_none(device):
    conv = nn.Conv2d(8, 16, 1).requires_grad_(False)
    conv.bias.fill_(10001.3)
    conv.weight[:4] = 0
    module = nn.Sequential(conv, nn.GroupNorm(4, 16))
    found = run_shared(module, torch.randn(2, 8, 91, 91).to(memory_format=torch.channels_last), device)
    assert not found[:, :4].any()
    assert found[:, 4:].flatten(1).var(1).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_a_nan_stays_in_its_image(device):
    x = torch.randn(2, 8, 91, 91).to(memory_format=torch.channels_last)
    x[0, 0, -1, -1] = torch.nan
    found = run_shared(nn.Sequential(nn.Conv2d(8, 16, 1), nn.GroupNorm(4, 16)), x, device)
    assert found[0].isnan().all()
    assert found[1].isfinite().all()


MODEL = """
!x = tensor<3x13x15x32xf16>
!w = tensor<48x3x3x32xf16>
!y = tensor<3x13x15x48xf16>
!z = RESULT
!m = tensor<MOMENTSx3xf32>
#lhs = affine_map<(b, y, x, f, r, s, c) -> (b, y + r - 1, x + s - 1, c)>
#rhs = affine_map<(b, y, x, f, r, s, c) -> (f, r, s, c)>
func.func @main(%x: !x) -> (!z, !m) {
  %w = net.weight "w" : !w
  %z, %m = net.fusion %x, %w schedule(#tile.gemm<SCHEDULE>) : (!x, !w) -> (!z, !m) {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [3, 3, 32] : (!x, !w) -> !y
    %1 = net.relu %0 : !y
    %2 = net.transpose %1 order ORDER : (!y) -> !z
    %3 = net.tile_moments %1 TILES : (!y) -> !m
    net.yield %2, %3 : !z, !m
  }
  return %z, %m : !z, !m
}
"""

# Each is a tile's rows, a run's columns, whether channels are stored first, and the rest of the schedule.
SCHEDULES = {
    "two_slabs_and_many_tiles": (128, 1, False, "columns = 32, consumers = 1, drain = bulk, limit = 1"),
    "three_warpgroups": (192, 8, False, "columns = 48, consumers = 3, drain = direct"),
    "patches": (128, 2, False, "columns = 64, consumers = 2, drain = staged, slide = true, limit = 2"),
    "channels_first": (64, 1, True, "columns = 32, consumers = 1, drain = staged"),
    "runs_across_warps": (128, 8, True, "columns = 24, consumers = 2, drain = staged"),
    "split": (64, 4, False, "columns = 48, consumers = 1, drain = direct, split = 3"),
    "multicast": (128, 4, False, "columns = 16, consumers = 2, drain = bulk, multicast = 2"),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_every_tile_has_the_moments_of_what_is_stored(name, device):
    rows, run, is_first, schedule = SCHEDULES[name]
    grid = (14, 16) if "slide" in schedule else (13, 15)
    image_rows = grid[0] * grid[1]
    tiles, order = -(-3 * image_rows // rows), [0, 3, 1, 2] if is_first else [0, 1, 2, 3]
    words = {
        "RESULT": f"tensor<{'x'.join(str((3, 13, 15, 48)[axis]) for axis in order)}xf16>",
        "MOMENTS": f"{48 // run}x{tiles}x2",
        "SCHEDULE": f"rows = {rows}, depth = 16, stages = 2, {schedule}",
        "ORDER": str(order),
        "TILES": f"grid {list(grid)} rows {rows} columns {run}",
    }
    Path("model.mlir").write_text(re.sub("|".join(words), lambda word: words[word[0]], MODEL))
    driver.ferrule(
        "run", "model.mlir", "--check", "--seed", 1, "--device", device, "--outputs", "out.safetensors"
    )
    stored, moments = sorted(load_file("out.safetensors").values(), key=lambda tensor: tensor.itemsize)

    images = np.full((3, *grid, 48), np.nan)
    images[:, :13, :15] = stored.transpose(np.argsort(order))
    lines = images.reshape(3 * image_rows, 48 // run, run)
    for tile, side in np.ndindex(tiles, 2):
        start = (tile * rows // image_rows + side) * image_rows
        own = lines[max(tile * rows, start) : min((tile + 1) * rows, start + image_rows)]
        own = own[~np.isnan(own[:, 0, 0])]
        expected = [np.full(48 // run, len(own) * run), own.mean((0, 2)), own.var((0, 2))] if len(own) else 0
        np.testing.assert_allclose(moments[:, tile, side].T, expected, rtol=1e-5, atol=1e-6)


def test_an_image_that_only_its_statistics_read(device):
    Path("model.mlir").write_text("""
        func.func @main(%w: tensor<16x8x1x1xf16>) -> tensor<1x16x1x1x3xf32> {
          %one = net.constant dense<1.0> : tensor<1x8x64x64xf16>
          %y = net.conv %one, %w : (tensor<1x8x64x64xf16>, tensor<16x8x1x1xf16>) -> tensor<1x16x64x64xf16>
          %s = net.norm_statistics %y axes [2, 3] : (tensor<1x16x64x64xf16>) -> tensor<1x16x1x1x3xf32>
          return %s : tensor<1x16x1x1x3xf32>
        }""")
    assert "ok" in driver.ferrule("run", "model.mlir", "--check", "--device", device).stdout
