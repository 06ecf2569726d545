"""PyTorch's ops along axes whose extents vary. Each function gathers several, to share one compilation."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

from harness.dynamic import compile_dynamic
from harness.sizes import BATCH_AND_LENGTH, assert_one_artifact

SIDES = {2: Dim("h", max=100), 3: Dim("w", max=100)}


def slices(x):
    return x[:, :9], x[:, -3:], x[:, 2:], x[:, 1:-1], x[:, 3:7:2], x[:, x.shape[1] // 2 :], x.flip(1)


def copies(x):
    padded = F.pad(x, (0, 0, 0, -x.shape[1] % 8)), F.pad(x, (0, 0, 12 - x.shape[1], 0), value=2)
    return x.repeat(2, 3, 1), x.repeat_interleave(2, 1), torch.cat([x, x[:, :0], x], 1), *padded


def reductions(x):
    return x.sum(1), x.mean((0, 1)), x.cumsum(1), (x > 1).any(1), (x > -1).all(1), x.sort(1).indices


def selected(x):
    y, mask = x.clone(), x[..., 0] > 0
    y[mask] = torch.atan2(x[mask], x[mask] + 1)
    return y, x[mask].sum(0)


def looked_up(x):
    places = torch.arange(-1, 3)
    return torch.ops.aten._unsafe_masked_index(x.flatten(), places >= 0, [places], 7.0)


@pytest.mark.parametrize("function", [slices, copies, reductions, selected, looked_up])
def test_any_length_and_none(function):
    shapes = [(1, 1, 4), (3, 2, 4), (4, 21, 4), (2, 0, 4), (0, 3, 4)]
    assert_one_artifact(function, (2, 8, 4), BATCH_AND_LENGTH, shapes)


def test_ops_that_need_some_elements():
    def function(x):
        pads = [F.pad(x.mT, (2, 1), mode) for mode in ("reflect", "replicate", "circular")]
        best = x[torch.arange(len(x)), x[..., 0].argmax(1)]
        return x.roll(4, 1), x.unfold(1, 3, 2), x.var(1), x.topk(2, 1).values, *x.chunk(2, 1), best, *pads

    assert_one_artifact(function, (2, 8, 4), BATCH_AND_LENGTH, [(1, 3, 4), (4, 21, 4)])


def test_a_length_in_generated_kernels(device):
    def function(x):
        mask = torch.full((x.shape[1],) * 2, -torch.inf).triu(1)
        strided = torch.cat([x[:, :1], x], 1)[:, ::2]
        return x[:, -1], x.sum(1) / x.shape[1], strided, (x @ x.mT + mask).softmax(-1) @ x

    assert_one_artifact(
        function, (1, 8, 4), {1: Dim("n", min=1, max=512)}, [(1, n, 4) for n in (1, 3, 20, 300)], device
    )


def test_no_hidden_multiple_of_8(device):
    assert_one_artifact(torch.relu, (2, 64), {1: Dim("n", min=1, max=512)}, [(2, 10)], device)


def test_attention():
    layer = nn.MultiheadAttention(8, 2, batch_first=True).eval()

    def function(x):
        causal = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        heads = x.unflatten(2, (2, 4)).transpose(1, 2)
        return layer(x, x, x, attn_mask=causal), F.scaled_dot_product_attention(
            heads, heads, heads, is_causal=True
        )

    assert_one_artifact(function, (2, 8, 8), BATCH_AND_LENGTH, [(1, 1, 8), (3, 21, 8)])


def nearest(x):
    by_factors = [F.interpolate(x, scale_factor=factor) for factor in (2, 1.25, 2.125)]
    to_sizes = [F.interpolate(x, x.shape[:1:-1], mode=mode) for mode in ("nearest", "nearest-exact")]
    return *by_factors, *to_sizes, F.interpolate(x, (7, 33))


def blended(x):
    return (
        F.interpolate(x, scale_factor=1.125, mode="bilinear"),
        F.interpolate(x, x.shape[:1:-1], mode="bilinear", align_corners=True),
        F.interpolate(x, (9, 5), mode="bicubic"),
    )


def pooled(x):
    return (
        F.adaptive_avg_pool2d(x, (7, 1)),
        F.adaptive_max_pool2d(x, (2, 3)),
        F.avg_pool2d(x, x.shape[2:]),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 2, ceil_mode=True, divisor_override=3),
    )


@pytest.mark.parametrize("function", [nearest, blended, pooled])
def test_sides_of_an_image(function):
    assert_one_artifact(
        function, (1, 2, 8, 10), SIDES, [(1, 2, *sides) for sides in [(1, 1), (2, 3), (3, 99), (82, 14)]]
    )


def test_windows_that_must_fit():
    layer = nn.Linear(16, 3)

    def function(x):
        return layer(x.view(len(x), x.shape[1] // 4, 4, 4).transpose(2, 3).flatten(2))

    assert_one_artifact(function, (2, 8, 4), BATCH_AND_LENGTH, [(1, 4, 4), (3, 20, 4)])


def test_derived_dimensions():
    def function(x, y):
        return F.pad(x.repeat(2, 1), (0, 0, 0, 1)) + y

    n = Dim("n", max=9)
    model = compile_dynamic(
        function, [torch.ones(2, 4), torch.ones(5, 4)], [{0: n}, {0: 2 * n + 1}], "reference"
    )
    for size in 0, 1, 9:
        inputs = torch.randn(size, 4), torch.randn(2 * size + 1, 4)
        assert_close(model(*inputs), function(*inputs))


def test_a_cache_that_starts_empty(device):
    examples, x = [torch.ones(2, 4, 3), torch.ones(2, 1, 3)], torch.randn(2, 1, 3)
    model = compile_dynamic(
        lambda *parts: torch.cat(parts, 1), examples, [{1: Dim("past", max=64)}, None], device
    )
    assert_close(model(torch.ones(2, 0, 3), x), x)
