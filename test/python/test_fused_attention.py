"""Attention is one kernel that stores no scores, however a model writes it."""

import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as attend

import ferrule
from cases import CASES
from cases.attention import scaled
from cases.table import assemble
from harness.driver import inspect, write
from harness.dtypes import F16
from harness.program import Program
from models import Function

LENGTH = 150


def families_in(plan):
    families = {kernel["name"]: kernel["family"] for kernel in plan["kernels"]}
    return [families[launch["kernel"]] for launch in plan["launches"]]


def plan_of(build, *flags, **sizes):
    p = Program(F16)
    return inspect(write(p.output(y=build(p, **sizes))).model, *flags)


def check(module, inputs, device, bound=1e-5):
    """Returns the families of the launches."""
    module = module.eval().requires_grad_(False)
    model = ferrule.compile(module, inputs, device=device, precision="strict")
    found = model(*(x.cuda() if device == "cuda" else x for x in inputs)).cpu()
    exact = module.double()(*(x.double() if x.is_floating_point() else x for x in inputs))
    assert (found - exact).norm() / exact.norm() < bound
    model.save("model.ferrule")
    return families_in(inspect("model.ferrule"))


def heads(count=2, dtype=torch.float32):
    torch.manual_seed(0)
    return tuple(torch.randn(1, count, LENGTH, 16).to(dtype) for _ in range(3))


def future():
    return torch.arange(LENGTH)[:, None] < torch.arange(LENGTH)


def repeat_heads(x):
    return x[:, :1, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)


def disentangled(q, k, v):
    """As in DeBERTa: each query and each key also has a score for each distance."""
    distances = (torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)).clamp(-40, 40) + 40
    distances = distances.expand(*q.shape[:2], -1, -1)
    terms = (q @ v.mT).gather(-1, distances) / 7 + (k @ v.mT).gather(-1, distances).mT / 7
    return (q @ (k.mT / 7) + terms).softmax(-1) @ v


BY_HAND = {
    "disentangled": disentangled,
    "divided": lambda q, k, v: (q @ k.mT / 4).softmax(-1) @ v,
    "scaled_queries": lambda q, k, v: ((q * 0.25) @ k.mT).softmax(-1) @ v,
    "einsum": lambda q, k, v: torch.einsum(
        "bhij,bhjd->bihd", torch.einsum("bhid,bhjd->bhij", q, k).mul(0.25).softmax(-1), v
    ),
    "filled": lambda q, k, v: (q @ k.mT / 4).masked_fill(future(), -math.inf).softmax(-1) @ v,
    "least_number": lambda q, k, v: (q @ k.mT / 4 + future() * -6e4).to(q.dtype).softmax(-1) @ v,
    "soft_cap": lambda q, k, v: (5 * torch.tanh(q @ k.mT / 20)).softmax(-1) @ v,
    "wide_softmax": lambda q, k, v: (q @ k.mT / 4).softmax(-1, dtype=torch.float32).to(v.dtype) @ v,
    "repeated_heads": lambda q, k, v: (q @ repeat_heads(k).mT / 4).softmax(-1) @ repeat_heads(v),
    "flat_heads": lambda q, k, v: torch.bmm(torch.bmm(q[0], k[0].mT).div(4).softmax(-1), v[0]),
}


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.float16, 1e-3)])
@pytest.mark.parametrize("form", BY_HAND)
def test_attention_written_by_hand(form, dtype, bound, device):
    assert check(Function(BY_HAND[form]), heads(dtype=dtype), device, bound).count("attention") == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1e-3, 0.3, 1, 50])
def test_a_key_with_all_the_weight_gives_its_value_at_any_size_of_score(scale, dtype, device):
    """Each query has the same favourite, whose score is from thousands to 10¹⁰, and of either sign."""
    sizes = torch.logspace(1.5, 4.7, 64)
    q = torch.zeros(1, 2, 64, 16).index_fill(-1, torch.tensor(0), 1) * sizes[:, None]
    k = torch.zeros(1, 2, 300, 16)
    k[0, 0, :, 0], k[0, 1, :, 0] = 1e4, -6e4
    k[0, :, 200, 0] += 5e4
    inputs = tuple(x.to(dtype) for x in (q, k, torch.randn(1, 2, 300, 16)))
    model = ferrule.compile(Function(partial(attend, scale=scale)), inputs, device=device)
    found = model(*(x.cuda() if device == "cuda" else x for x in inputs)).cpu()
    expected = inputs[2][:, :, 200:201].expand_as(found)
    torch.testing.assert_close(found, expected, atol=0, rtol=1e-6 if dtype == torch.float32 else 0)


class NormedHeads(nn.Module):
    """As in Qwen3: each head of the queries and of the keys has a norm."""

    def __init__(self):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(64, 512, bias=False) for _ in range(3))
        self.norm = nn.RMSNorm(64)

    def forward(self, x):
        q, k, v = (each(x).unflatten(-1, (8, 64)) for each in self.projections)
        return attend(*(each.transpose(1, 2) for each in (self.norm(q), self.norm(k), v)))


def test_projections_merge_although_norms_follow(device):
    families = check(NormedHeads().half(), (torch.randn(1, 100, 64).half(),), device, bound=2e-3)
    assert families.count("tensor") == 1


def test_a_softmax_over_the_queries_is_no_attention(device):
    module = Function(lambda q, k, v: (q @ k.mT / 4).softmax(-2) @ v)
    assert "attention" not in check(module, heads(), device)


def test_shares_with_another_reader_are_stored(device):
    def both(q, k, v):
        shares = (q @ k.mT / 4).softmax(-1)
        return torch.cat([shares @ v, shares], -1)

    assert "attention" not in check(Function(both), heads(), device)


class SelfAttention(nn.MultiheadAttention):
    def forward(self, x, hidden):
        return super().forward(x, x, x, key_padding_mask=hidden, need_weights=False)[0]


def test_a_multi_head_layer_is_three_launches(device):
    hidden = torch.arange(100) >= torch.tensor([[100], [37]])
    layer = SelfAttention(64, 4, batch_first=True).half()
    families = check(layer, (torch.randn(2, 100, 64).half(), hidden), device, bound=2e-3)
    assert len(families) == 3
    assert families[1] == "attention"


class Flexible(nn.Module):
    """Causal within each document, with a soft cap and a slope for each head."""

    def __init__(self):
        super().__init__()
        self.register_buffer("slopes", torch.tensor([0.1, 0.02]))
        self.register_buffer("documents", torch.arange(LENGTH) // 60)

        def sees(_sample, _head, query, key):
            return (key <= query) & (self.documents[query] == self.documents[key])

        self.blocks = create_block_mask(sees, None, None, LENGTH, LENGTH, device="cpu")

    def forward(self, q, k, v):
        def modify(score, _sample, head, query, key):
            return torch.tanh(score) + self.slopes[head] * (key - query)

        return flex_attention(q, k, v, score_mod=modify, block_mask=self.blocks)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention(device):
    assert check(Flexible(), heads(), device).count("attention") == 1


def test_a_large_score_late_in_a_long_row_outweighs_all_before(device):
    k = torch.full((1, 1, 700, 8), -7500.0)
    k[..., -1, 0] -= 1
    k[..., :-2, 0] -= 1000
    v = torch.zeros(1, 1, 700, 8)
    v[..., -1, :] = 1
    module = Function(partial(attend, scale=1))
    assert "attention" in check(module, (torch.ones(1, 1, 3, 8), k, v), device)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("attention.head_")])
def test_heads_of_up_to_256_have_the_kernel(name):
    program, _ = assemble(CASES[name])
    is_fused = "attention" in families_in(inspect(write(program).model))
    assert is_fused == (name != "attention.head_264")


@pytest.mark.parametrize("target", ["sm_90a", "sm_90", "sm_80"])
def test_every_target_has_the_kernel(target):
    assert families_in(plan_of(scaled, "--target", target, heads=(200,))) == ["attention"]


def test_few_queries_split_their_keys():
    assert families_in(plan_of(scaled, heads=(8,), queries=1, keys=8192, depth=64)) == [
        "attention",
        "generic",
    ]


def test_the_workspace_grows_no_faster_than_the_length(tmp_path):
    for length in 4096, 32768:
        inputs = [torch.empty(1, 32, length, 64, dtype=torch.float16) for _ in range(3)]
        ferrule.compile(Function(partial(attend, is_causal=True)).eval(), inputs, device="sim").save(
            "m.ferrule"
        )
        assert inspect(tmp_path / "m.ferrule")["workspace_bytes"] <= 64 * length


@pytest.mark.gpu
def test_32_heads_of_32768_tokens_run():
    inputs = [torch.randn(1, 32, 32768, 128, dtype=torch.bfloat16, device="cuda") for _ in range(3)]
    module = Function(partial(attend, is_causal=True)).eval()
    found, expected = ferrule.compile(module, inputs)(*inputs), module(*inputs)
    for rows in slice(64), slice(-64, None):
        difference = (found[..., rows, :] - expected[..., rows, :]).float()
        assert difference.norm() < 1e-2 * expected[..., rows, :].float().norm()
