"""By default a result is as accurate as PyTorch's own."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ferrule
from accuracy import relative_error
from ferrule.net import Builder, DType
from harness import driver
from harness.modules import Holder, compiled
from harness.onnx_models import parse
from models import Function


def tf32_users(model):
    """Which of the layers `conv` and `linear` run on the tensor cores."""
    info = model.info()
    on_cores = {kernel["name"] for kernel in info["kernels"] if kernel["family"] == "tensor"}
    labels = " ".join(launch["label"] for launch in info["launches"] if launch["kernel"] in on_cores)
    return {name for name in ("conv", "linear") if name in labels}


def both_kinds():
    layers = {"conv": nn.Conv2d(16, 16, 1), "linear": nn.Linear(32, 32)}
    return Holder(lambda s, x: (s.conv(x), s.linear(x)), **layers), torch.randn(1, 16, 8, 32)


@pytest.fixture
def allow_tf32():
    def allow(*layers):
        torch.backends.cudnn.allow_tf32 = "conv" in layers
        torch.backends.cuda.matmul.allow_tf32 = "linear" in layers

    yield allow
    allow("conv")


@pytest.mark.parametrize(
    "allowed", [set(), {"conv"}, {"linear"}, {"conv", "linear"}], ids=lambda s: "+".join(sorted(s))
)
def test_auto_follows_pytorchs_settings(allowed, allow_tf32):
    allow_tf32(*allowed)
    assert tf32_users(compiled(*both_kinds())) == allowed
    assert tf32_users(compiled(*both_kinds(), precision="tf32")) == {"conv", "linear"}


def test_pytorchs_settings_do_not_reach_other_models(allow_tf32):
    allow_tf32("conv", "linear")
    b = Builder()
    x = b.input("x", [64, 64], DType.f32)
    with b.located("linear"):
        assert tf32_users(ferrule.compile(b.finish({"y": x @ x}), device="sim")) == set()
        network = b.finish({"y": b.matmul(x, x, precision="tf32")})
    assert tf32_users(ferrule.compile(network, device="sim")) == {"linear"}


def test_nearest_neighbours_far_from_the_origin(device):
    x = torch.randn(64, 16, generator=torch.manual_seed(0)) + 100
    distances = compiled(Function(lambda x: torch.cdist(x, x)), x, device=device)(x)
    assert distances.argmin(1).tolist() == list(range(64))


def test_gradients_of_products_and_embeddings_are_f32(device):
    model = nn.Sequential(nn.Embedding(64, 32), nn.Linear(32, 32))
    batch, optimizer = (torch.randint(64, (128,)), torch.randn(128, 32)), torch.optim.SGD(model.parameters())
    step = ferrule.compile_training(model, F.mse_loss, optimizer, batch, device=device)
    assert {kernel["family"] for kernel in step.info()["kernels"]} & {"tensor", "tiled"} == {"tiled"}


def test_check_allows_for_tf32_only_where_it_is_used():
    def bound(*flags):
        return driver.ferrule("run", "m.mlir", "--device", "sim", "--check", *flags).stdout

    b = Builder()
    x = b.input("x", [64, 64], DType.f32)
    Path("m.mlir").write_text(b.finish({"y": x @ x}).text)
    assert "bound 1e-05" in bound()
    assert "bound 1e-03" in bound("--tf32", "products")

    b = Builder()
    x = b.input("x", [2, 64, 16], DType.f32)
    Path("m.mlir").write_text(b.finish({"y": b.attention(x, x, x, lambda scores: [scores])}).text)
    assert "bound 1e-03" in bound("--precision", "tf32")


def by_softmax(q, k, v, mask):
    return (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1) @ v


def by_scaled_queries(q, k, v, mask):
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    return (
        F.softmax(scores.masked_fill(mask < -1, -torch.inf) + mask, -1, dtype=torch.float32).to(v.dtype) @ v
    )


def by_exponentials(q, k, v, mask):
    scores = torch.baddbmm(mask, q[0], k[0].mT, alpha=q.shape[-1] ** -0.5)
    shares = (scores - scores.amax(-1, keepdim=True)).exp()
    return shares / shares.sum(-1, keepdim=True) @ v


def by_sums(q, k, v, mask):
    return ((q[..., None, :] * k[..., None, :, :]).sum(-1) * q.shape[-1] ** -0.5 + mask).softmax(-1) @ v


def with_a_sink(q, k, v, mask):
    scores = torch.einsum("bhqd,bhkd->bhqk", q, k) * q.shape[-1] ** -0.5 + mask
    return torch.cat([scores, torch.zeros_like(scores[..., :1])], -1).softmax(-1)[..., :-1] @ v


def with_its_scores(q, k, v, mask):
    scores = q @ k.mT
    return (scores * q.shape[-1] ** -0.5 + mask).softmax(-1) @ v, scores


def large_scores(dtype, queries, keys, size):
    """The scores are about 100 after scaling, where a step of bf16 is 0.5."""
    torch.manual_seed(0)
    q, k, v = (
        torch.randn(1, 2, queries, size) + 3,
        torch.randn(1, 2, keys, size) + 3,
        torch.randn(1, 2, keys, size),
    )
    return [x.to(dtype) for x in (q, k, v, torch.rand(queries, keys))]


def assert_as_good_as_pytorchs(found, inputs, dtype):
    def attention(dtype):
        return F.scaled_dot_product_attention(*(x.to(dtype) for x in inputs))

    exact = attention(torch.float64)
    assert relative_error(found, exact) < 3 * relative_error(attention(dtype), exact)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("shape", [(16, 16, 128), (80, 96, 40)], ids=str)
@pytest.mark.parametrize(
    "function", [by_softmax, by_scaled_queries, by_exponentials, by_sums, with_a_sink, with_its_scores]
)
def test_attention_written_by_hand(function, shape, dtype, device):
    inputs = large_scores(dtype, *shape)
    found = compiled(Function(function), *inputs, device=device)(*inputs)
    assert_as_good_as_pytorchs(found[0] if function is with_its_scores else found, inputs, dtype)


@pytest.mark.parametrize("function", [by_softmax, F.scaled_dot_product_attention])
@pytest.mark.parametrize("keys", [64, 16400])
def test_attention_under_a_16_bit_precision(function, keys, device):
    inputs = [x.float() for x in large_scores(torch.bfloat16, 1, keys, 32)]
    found = compiled(Function(function), *inputs, device=device, precision="bf16")(*inputs)
    assert_as_good_as_pytorchs(found, inputs, torch.bfloat16)


def test_f16_scores_may_be_beyond_f16s_range(device):
    q, mask = torch.full((1, 1, 2, 128), 100.0).half(), torch.zeros(2, 2).half()
    assert compiled(Function(by_softmax), q, q, q, mask, device=device)(q, q, q, mask).unique().tolist() == [
        100
    ]


def test_attention_written_by_hand_in_onnx(device):
    text = """g (float16[1, 2, 80, 64] q, float16[1, 2, 80, 64] k, float16[1, 2, 80, 64] v, float16[80, 80] m)
        => (float16[1, 2, 80, 64] y) {
        t = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, t) s = Div(p, root) b = Add(s, m)
        w = Softmax(b) y = MatMul(w, v) }"""
    inputs = large_scores(torch.float16, 80, 80, 64)
    found = ferrule.compile(parse(text, root=np.float16(8)), device=device)(*inputs)
    assert_as_good_as_pytorchs(found, inputs, torch.float16)


@pytest.mark.parametrize("length", [5, 7, 100, 777, 20_000])
def test_the_norm_of_a_large_constant_is_zero(length, device):
    x = torch.tensor([[1e15], [-3.3e12], [77777.7]]).repeat(1, length)
    assert not compiled(nn.LayerNorm(length), x, device=device)(x).any()


def test_the_reference_refuses_an_integer_next_to_the_largest():
    model = compiled(Function(lambda x: x - 1), torch.tensor([0]))
    for number in 2**63 - 2, 2**63 - 1:
        with pytest.raises(ferrule.DeviceError, match="only integers below"):
            model(torch.tensor([number]))
