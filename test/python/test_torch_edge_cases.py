"""Inputs on which a plausible translation, or PyTorch's own decomposition, silently gives a wrong answer."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

import ferrule
from harness.translation import run

INF, NAN = math.inf, math.nan

pytestmark = pytest.mark.usefixtures("seeded")


def check(function, *inputs, device="reference"):
    actual, expected = run(function, *inputs, device=device), function(*inputs)
    torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize("length", [5, 41, 3001])
def test_a_large_constant_has_no_variance(length, device):
    def spreads(x):
        return x.var(-1), x.std(-1), torch.var_mean(x, -1)[0], torch.std_mean(x, -1, correction=0)[0]

    x = tensor([[1e15], [-3.3e7], [7e30]]).repeat(1, length)
    assert not torch.stack(run(spreads, x, device=device)).any()


def test_the_variance_of_a_small_spread_around_a_large_mean(device):
    def statistics(x):
        return *torch.var_mean(x, (0, 2)), *torch.std_mean(x, 1), x.var()

    x = torch.randint(4, (3, 7, 11)) + 1e7
    torch.testing.assert_close(
        run(statistics, x, device=device), statistics(x.double()), check_dtype=False, rtol=1e-6, atol=0
    )


def test_an_outlier_in_first_place_does_not_spoil_the_mean(device):
    x = torch.rand(2, 4096)
    x[:, 0] = 1e5
    check(lambda x: torch.var_mean(x, 1), x, device=device)


def test_a_large_constant_is_normalised_to_zero(device):
    x = tensor([[1e15], [-3.3e7]]).repeat(1, 41)
    assert not run(lambda x: F.layer_norm(x, [41]), x, device=device).any()


def test_a_resize_to_the_same_size_with_other_scales():
    x = torch.randn(1, 2, 4, 5)
    check(lambda x: F.interpolate(x, scale_factor=1.1, mode="bilinear"), x)
    with pytest.raises(ferrule.ModelError, match="keeps the size"):
        run(lambda x: torch.ops.aten.upsample_bilinear2d(x, [4, 5], False, 1.1, 1.1), x)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_a_variance_without_degrees_of_freedom():
    check(lambda x: (x.var(1, correction=2), x.var(1, correction=3)), tensor([[1.0, 1], [1, 2]]))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_reads_a_nan_only_where_pytorch_does(mode):
    def sample(x, grid):
        options = itertools.product(["zeros", "border", "reflection"], [False, True])
        return [F.grid_sample(x, grid, mode, *each) for each in options]

    x, grid = torch.randn(2, 2, 7, 8), torch.randn(2, 6, 6, 2) * 1.5
    x[0, 0, 0, 0], x[1, 1, 0, 0], x[1, 0, -1, -1] = NAN, INF, NAN
    grid[:, 0, :3] = tensor([[5.0, 5], [1, 1], [-9, 0.1]])
    check(sample, x, grid)


def test_grid_sample_of_one_pixel():
    def sample(x, grid):
        return [F.grid_sample(x, grid, "bilinear", "reflection", aligned) for aligned in (False, True)]

    check(sample, torch.randn(1, 2, 1, 1), torch.randn(1, 3, 3, 2))


def test_grid_sample_finds_its_places_in_f32():
    x, grid = torch.randn(1, 1, 2, 900).bfloat16(), (torch.rand(1, 4, 4, 2) * 2 - 1).bfloat16()
    actual = run(lambda x, grid: F.grid_sample(x, grid, align_corners=False), x, grid)
    torch.testing.assert_close(actual, F.grid_sample(x.float(), grid.float(), align_corners=False).bfloat16())


def test_interpolation_keeps_an_infinity_at_the_edge():
    check(lambda x: F.interpolate(x, scale_factor=2, mode="linear"), tensor([[[1.0, 2, 3, INF]]]))


def test_multilabel_margin_loss():
    def losses(x, target):
        each = [F.multilabel_margin_loss(x, target, reduction=kind) for kind in ("none", "mean", "sum")]
        return *each, F.multilabel_margin_loss(x[0], target[0], reduction="none")

    target = tensor(
        [[0, -1, -1, -1], [3, 0, -1, 1], [2, 2, 1, -1], [-1, 0, 1, 2], [3, 2, 1, 0], [1, -1, 0, 0]]
    )
    x = torch.randn(6, 4)
    x[5, 2] = NAN
    check(losses, x, target)


def test_the_gradient_of_softmax_keeps_an_infinity():
    def backward(gradient, shares):
        return torch._softmax_backward_data(gradient, shares, 0, torch.float32)

    check(backward, tensor([1.0, 2]), tensor([INF, 0.5]))


def test_linspace_of_integers_between_fractions():
    check(lambda x: x + torch.linspace(4.3, -3, 50, dtype=torch.int64), tensor([0]))


def test_a_negative_epsilon_is_refused():
    with pytest.raises(ferrule.UnsupportedError, match="epsilon of a norm cannot be negative"):
        run(nn.LayerNorm(3, eps=-0.5), torch.randn(2, 3))


def test_a_power_of_bools_is_refused():
    with pytest.raises(ferrule.UnsupportedError, match="power of a bool"):
        run(lambda x: x**True, tensor([True, False]))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32])
def test_the_sum_in_a_scattered_mean_wraps_around(dtype, device):
    x = torch.tensor([torch.iinfo(dtype).max, 3, -7, 100]).to(dtype)
    index = torch.tensor([0, 0, 2, 2])
    check(lambda x, index: x.scatter_reduce(0, index, x, "mean"), x, index, device=device)
