"""What cameras and detectors do with images: resizing, sampling, and pooling with positions."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import randn, tensor
from torchvision import ops, transforms

from harness.translation import check, check_refused

pytestmark = pytest.mark.usefixtures("seeded")


def test_a_camera_frame(device):
    prepare = transforms.Compose([transforms.Resize((16, 16)), transforms.Normalize([0.4] * 3, [0.2] * 3)])
    frame = torch.randint(256, (1, 30, 40, 3), dtype=torch.uint8)
    check(lambda x: prepare(x.permute(0, 3, 1, 2) / 255), frame, device=device)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_spreads_a_nan_as_far_as_pytorch_does(mode):
    def resizes(x):
        targets = {"size": (5, 40)}, {"size": (1, 7)}, {"size": (23, 3)}, {"scale_factor": (0.37, 1.3)}
        corners = F.interpolate(x, (6, 50), mode=mode, align_corners=True, antialias=True)
        return corners, *(F.interpolate(x, mode=mode, antialias=True, **each) for each in targets)

    x = randn(1, 2, 23, 31)
    x[0, 0, 11, 0] = x[0, 0, 0, 17] = math.nan
    check(resizes, x)


def test_an_interpolation_of_bytes_is_refused():
    frame = torch.zeros(1, 3, 8, 8, dtype=torch.uint8)
    for mode, antialias in ("bilinear", False), ("bicubic", True):
        check_refused("float", lambda x, m=mode, a=antialias: F.interpolate(x, 3, mode=m, antialias=a), frame)


def test_grid_sample_reflects_in_two_and_three_dimensions(device):
    def sample(x, grid):
        flat = F.grid_sample(x[:, :, 0], grid[:, 0, ..., :2], "bilinear", "reflection", False)
        return flat, F.grid_sample(x, grid, "bilinear", "reflection", True)

    check(sample, randn(1, 2, 2, 3, 4), randn(1, 2, 2, 3, 3) * 2, device=device)


@pytest.mark.parametrize(("ratio", "aligned"), [(-1, True), (2, False)])
def test_roi_align_of_boxes_inside_outside_tiny_and_reversed(ratio, aligned):
    corners = [
        [1, 1.5, 13, 17],
        [-9, -30, 90, 41],
        [3.2, 3.3, 3.4, 3.6],
        [9, 9, 4, 2],
        [50, 50, 60, 60],
        [0, 0, 26, 22],
    ]
    boxes = torch.cat([tensor([[0], [1], [1], [0], [1], [1]]), tensor(corners)], 1)
    x = randn(2, 2, 11, 13)
    x[0, 0, 0, 0] = x[1, 1, 10, 6] = math.nan
    check(lambda x, boxes: ops.roi_align(x, boxes, (3, 2), 0.5, ratio, aligned), x, boxes)


def test_roi_align_of_a_list_of_boxes(device):
    boxes = tensor([[0, 0, 5, 5.0], [1, 1, 6, 6]])
    check(lambda x, boxes: ops.roi_align(x, [boxes], 3), randn(1, 4, 16, 16), boxes, device=device)


def test_roi_align_of_many_boxes_needs_a_sampling_ratio():
    x, boxes = torch.empty(1, 64, 200, 200), torch.empty(1000, 5)
    check_refused("sampling_ratio", lambda x, boxes: ops.roi_align(x, boxes, 7), x, boxes)


def test_the_positions_of_maxima_with_ties_nan_and_padding(device):
    def pools(x):
        pooled, places = F.max_pool2d(x, 2, return_indices=True)
        padded = F.max_pool2d(x, 3, 2, 1, (1, 2), ceil_mode=True, return_indices=True)
        return (
            F.max_unpool2d(pooled, places, 2, output_size=(6, 7)),
            padded,
            F.adaptive_max_pool2d(x, (4, 3), return_indices=True),
        )

    x = torch.randint(2, (1, 3, 6, 7)).float()
    x[0, 0], x[0, 1, 2, 2:4] = -math.inf, math.nan
    check(pools, x, device=device)
