"""Attention, from PyTorch's function and from ONNX's op."""

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

import ferrule
from harness.onnx_models import compiled, parse, refused

TYPES = {torch.float32: "float", torch.float16: "float16", torch.bfloat16: "bfloat16"}
TYPES |= {torch.bool: "bool", torch.int64: "int64"}
INPUTS = ("q", "k", "v", "mask", "past_k", "past_v", "lengths")


class Attend(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, *inputs):
        return attend(*inputs, **self.options)


def model_of(inputs, opset=24, outputs=("y",), **attributes):
    if opset > onnx.defs.onnx_opset_version():
        pytest.skip(f"this release of onnx has no opset {opset}")
    given = {name: x for name, x in zip(INPUTS, inputs, strict=False) if x is not None}
    ports = ", ".join(f"{TYPES[x.dtype]}{list(x.shape)} {name}" for name, x in given.items())
    results = ", ".join(f"{TYPES[inputs[0].dtype]}[] {name}" for name in outputs if name)
    model = parse(f"g ({ports}) => ({results}) {{ y = Identity(q) }}", opset)
    names = [name if name in given else "" for name in INPUTS[: len(inputs)]]
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Attention", names, outputs, **attributes))
    return model


def from_onnx(*inputs, **options):
    return compiled(model_of(inputs, **options))(*(x for x in inputs if x is not None))


def from_torch(*inputs, **options):
    grouped = inputs[0].shape[1] != inputs[1].shape[1]
    module = Attend(enable_gqa=grouped, **options).eval()
    return ferrule.compile(module, inputs, device="sim", precision="strict")(*inputs)


both_importers = pytest.mark.parametrize("run", [from_torch, from_onnx])


def column(*entries):
    """One head with one channel."""
    return torch.tensor(entries, dtype=torch.float32).reshape(1, 1, -1, 1)


def zeros(length):
    return torch.zeros(1, 1, length, 1)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_entries(found, expected):
    np.testing.assert_allclose(found.float().flatten(), expected, rtol=2e-5)


@both_importers
def test_a_causal_mask_starts_at_the_first_key(run):
    assert_entries(run(zeros(2), zeros(4), column(1, 2, 3, 4), is_causal=True), [1, 1.5])


@pytest.mark.parametrize("mask", [None, torch.ones(2, 4, dtype=torch.bool)])
def test_causal_queries_come_after_the_past(mask):
    inputs = zeros(2), zeros(2), column(3, 4), mask, zeros(2), column(1, 2)
    y, _, present = from_onnx(*inputs, outputs=("y", "keys", "values"), is_causal=1)
    assert_entries(y, [2, 2.5])
    assert_entries(present, [1, 2, 3, 4])


def test_causal_queries_are_the_last_tokens_before_each_samples_padding():
    q, k, v = (x.repeat(3, 1, 1, 1) for x in (zeros(2), zeros(5), column(1, 2, 3, 4, 99)))
    y = from_onnx(q, k, v, None, None, None, torch.tensor([4, 2, 1]), is_causal=1)
    assert_entries(y, [2, 2.5, 1, 1.5, 0, 1])


@both_importers
def test_a_hidden_key_loses_to_any_score(run):
    inputs = column(1), column(-60000, -60001, 0), column(0, 1, 5), torch.tensor([[True, True, False]])
    assert_entries(run(*inputs), [0.268941])
    assert_entries(run(column(1, 1), *inputs[1:3], is_causal=True), [0, 0.268941])


@both_importers
@pytest.mark.parametrize("is_float", [False, True])
def test_a_query_that_sees_no_key_gives_zero(run, is_float):
    seen = torch.zeros(2, 300, dtype=torch.bool)
    seen[0, -2:] = True
    mask = torch.where(seen, 0, -torch.inf) if is_float else seen
    assert_entries(run(zeros(2), zeros(300), column(*range(300)), mask), [298.5, 0])


@both_importers
def test_neighbouring_query_heads_share_a_value_head(run):
    v = column(10, 20).reshape(1, 2, 1, 1)
    assert_entries(run(torch.zeros(1, 4, 1, 1), torch.zeros_like(v), v), [10, 10, 20, 20])


def test_heads_are_taken_from_the_channels_of_rank_3_inputs():
    q, k, v = normal(2, 3, 4, 8), normal(2, 5, 2, 8, seed=1), normal(2, 5, 2, 6, seed=2)
    expected = attend(*(x.transpose(1, 2) for x in (q, k, v)), enable_gqa=True).transpose(1, 2).flatten(2)
    y = from_onnx(q.flatten(2), k.flatten(2), v.flatten(2), opset=23, q_num_heads=4, kv_num_heads=2)
    torch.testing.assert_close(y, expected)


@both_importers
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_large_scores_are_not_rounded_to_16_bits(run, dtype, masked):
    q, k, v = ((normal(1, 2, 16, 128, seed=seed) + shift).to(dtype) for seed, shift in enumerate((3, 3, 0)))
    inputs = (q, k, v, normal(16, 16).to(dtype))[: 3 + masked]
    exact = attend(*(x.double() for x in inputs))
    assert (run(*inputs) - exact).norm() / exact.norm() < torch.finfo(dtype).eps / 2


@both_importers
def test_f16_scores_do_not_overflow(run):
    q = torch.full((1, 1, 2, 128), 100.0).half()
    assert_entries(run(q, q, column(1, 3).half()), [2, 2])


@pytest.mark.parametrize("mask", [torch.tensor([[True, True]]), torch.zeros(1, 2)])
def test_the_keys_beyond_a_short_mask_are_hidden(mask):
    assert_entries(from_onnx(zeros(1), zeros(4), column(1, 2, 3, 4), mask), [1.5])


def test_the_first_version_broadcasts_a_mask_along_the_keys():
    mask = torch.tensor([[True], [False]])
    assert_entries(from_onnx(zeros(2), zeros(4), column(1, 2, 3, 4), mask, opset=23), [2.5, 0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"left_window_size": 1, "is_causal": 1}, [1, 1.5, 3, 4, 0]),
        ({"left_window_size": 0, "right_window_size": 1}, [1.5, 3, 4, 0, 0]),
        ({"right_window_size": 0}, [1, 1.5, 7 / 3, 7 / 3, 7 / 3]),
    ],
)
def test_a_window_bounds_the_keys(options, expected):
    assert_entries(from_onnx(zeros(5), zeros(3), column(1, 2, 4), opset=25, **options), expected)


@pytest.mark.parametrize("mode", range(4))
def test_the_scores_are_given_at_each_stage(mode):
    capped = 2 * np.tanh([1.5, 3])
    biased = capped + np.array([1, -1])
    stages = [3, 6], capped, biased, np.exp(biased) / np.exp(biased).sum()
    inputs = column(6), column(1, 2), column(0, 1), torch.tensor([[1.0, -1]])
    options = {"scale": 0.5, "softcap": 2.0, "qk_matmul_output_mode": mode}
    y, scores = from_onnx(*inputs, outputs=("y", "", "", "scores"), **options)
    assert_entries(scores, stages[mode])
    assert_entries(y, stages[3][1:])


def test_the_onnx_op_serves_every_batch_and_length(tmp_path):
    text = "g (float[b, 2, n, 8] x) => (float[] y) { y = Attention<is_causal = 1>(x, x, x) }"
    compiled(parse(text, 23), dynamic_shapes={"b": (1, 4), "n": (1, 32)}).save(tmp_path / "m.ferrule")
    model = ferrule.load(tmp_path / "m.ferrule", device="sim")
    for x in normal(1, 2, 1, 8), normal(3, 2, 19, 8):
        torch.testing.assert_close(model(x), attend(x, x, x, is_causal=True))


@pytest.mark.parametrize(
    ("inputs", "options", "saying"),
    [
        ([torch.zeros(1, 3, 1, 1), *[torch.zeros(1, 2, 1, 1)] * 2], {}, "3 query heads cannot share 2"),
        ([zeros(2)] * 3 + [torch.ones(2, 2, dtype=torch.int64)], {}, "not integers"),
        ([zeros(2)] * 3 + [torch.zeros(2, 1)], {}, "ambiguous"),
        ([zeros(2)] * 3 + [torch.zeros(3, 1, 2, 2)], {}, "does not broadcast"),
        ([zeros(2)] * 3, {"softmax_precision": 11}, "softmax_precision = 11"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(inputs, options, saying):
    assert saying in str(refused(model_of(inputs, **options)))
