"""Faults that other compilers have shipped, and that random inputs with a loose tolerance would miss."""

import itertools
from math import nan
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ferrule
from ferrule.net import Builder, DType
from ferrule.net.extent import Dimension, symbol
from harness import driver
from harness.driver import run
from harness.dtypes import F16, F32
from harness.gradients import Differentiable
from harness.program import Program
from harness.training import UNUSED, OfParameters, compile_step, weighted_sum

STANDARD_SCORES = [-1.341635, -0.4472118, 0.4472118, 1.341635]


@pytest.fixture
def expect(device):
    """Checks `op` on one sample `[channels, space...]`: alone, and behind an identity conv of each family."""

    def check(op, sample, expected, dtype=F32):
        sample = torch.as_tensor(sample, dtype=torch.float64)
        channels, *space = sample.shape
        identity = torch.eye(channels).reshape(channels, channels, *[1] * len(space))
        many = 64 // sample[0].numel() + 1

        p = Program(dtype)
        sources = {
            "alone": p.input(of=sample[None]),
            "fused": p.conv(p.input(of=sample[None]), p.weight(of=identity)),
            "fused_generic": p.conv(p.input(of=sample.expand(many, *sample.shape)), p.weight(of=identity)),
        }
        p.output(**{name: op(p, x) for name, x in sources.items()})
        for runner in ("reference", device):
            results = run(p, runner)
            for name, x in sources.items():
                wanted = np.array([expected] * x.shape[0], np.float64)
                actual = results[name].astype(np.float64)
                np.testing.assert_allclose(
                    actual, wanted, dtype.op_bound, err_msg=f"{runner}, {name}", strict=True
                )

    return check


def scaled_by(p, x, scales):
    """A batch norm that only scales."""
    count = len(scales)
    unit = {"mean": p.weight(of=[0] * count), "variance": p.weight(of=[1 - 1e-5] * count)}
    return p.batch_norm(x, **unit, scale=p.weight(of=scales))


def test_softplus_does_not_overflow(expect):
    expect(lambda p, x: p.softplus(x), [[-20, 0, 12, 100]], [[2.061154e-9, 0.6931472, 12.00001, 100]])


@pytest.mark.parametrize("dtype", [F32, F16], ids=["f32", "f16"])
def test_mish_does_not_overflow(expect, dtype):
    expect(
        lambda p, x: p.mish(x), [[-1, 0, 1, 12, 50, 100]], [[-0.3034015, 0, 0.8650984, 12, 50, 100]], dtype
    )


@pytest.mark.parametrize("dtype", [F32, F16], ids=["f32", "f16"])
def test_the_gradient_of_mish_does_not_overflow(device, dtype):
    p = Differentiable(dtype)
    x = p.input(of=[[-1, 0, 1, 12, 50, 100]])
    fused = p.mish(p.matmul(x, p.weight(of=torch.eye(6))))
    p.output(alone=p.gradient(p.mish(x), x), fused=p.gradient(fused, x))
    for runner in ("reference", device):
        for actual in run(p, runner).values():
            np.testing.assert_allclose(actual, [[0.05921676, 0.6, 1.049036, 1, 1, 1]], dtype.op_bound)


def test_clamp_is_not_fused_as_relu(expect):
    def clamped_product(p, x):
        return p.clamp(p.matmul(x, p.weight(of=torch.eye(3))), min=0.0, max=6.0)

    expect(clamped_product, [[-1, 3, 10]], [[0, 3, 6]])
    expect(lambda p, x: p.clamp(x, min=0.0, max=6.0), [[-1, 3, 10]], [[0, 3, 6]])


def test_relu_keeps_nan(expect):
    expect(lambda p, x: p.relu(x), [[nan, -1, 2]], [[nan, 0, 2]])


def test_variance_does_not_cancel(expect):
    expect(lambda p, x: p.layer_norm(x), [[30000, 30001, 30002, 30003]], [STANDARD_SCORES])


def test_variance_does_not_cancel_across_channels(expect):
    column = [[30000], [30001], [30002], [30003]]
    expect(lambda p, x: p.layer_norm(x, axis=1), column, [[score] for score in STANDARD_SCORES])


@pytest.mark.parametrize("shape", [(8, 4096), (512, 64)], ids=str)
def test_variance_does_not_cancel_across_blocks(expect, shape):
    signs = np.resize([-1.0, 1.0], shape)
    expect(lambda p, x: p.group_norm(x, groups=1), 100 + signs * 2**-7, signs * 0.9269438)


def test_one_group_spans_all_channels(expect):
    expect(
        lambda p, x: p.group_norm(x, groups=1),
        [[1, 3], [5, 7]],
        [[-1.341639, -0.4472131], [0.4472131, 1.341639]],
    )


@pytest.mark.parametrize("convs", [1, 3], ids=["one_conv", "a_conv_each"])
def test_shared_weight_is_not_folded_twice(expect, convs):
    def three_uses(p, x):
        weight = p.weight(of=[[[2]]])
        a, b, c = [p.conv(x, weight) for _ in range(convs)] * (3 // convs)
        return p.concat(scaled_by(p, a, [3]), scaled_by(p, b, [5]), c, axis=1)

    expect(three_uses, [[1]], [[6], [10], [2]])


def test_conv_that_is_an_output_is_not_folded(device):
    p = Program()
    y = p.conv(p.input(of=[[[1]]]), p.weight(of=[[[2]]]))
    results = run(p.output(a=scaled_by(p, y, [3]), b=scaled_by(p, y, [5]), c=y), device)
    assert [results[name].item() for name in "abc"] == pytest.approx([6, 10, 2], rel=F32.op_bound)


def test_batch_norm_folds_along_a_transposed_convs_outputs(expect):
    def layer(p, x):
        return scaled_by(p, p.conv(x, p.weight(of=[[[1], [2]], [[3], [4]]]), transposed=True), [1, 10])

    expect(layer, [[1], [1]], [[4], [60]])


def test_zero_pad_is_not_merged_into_max_pool(expect):
    def pooled(p, x):
        return p.max_pool(p.pad(x, low=[0, 0, 1], high=[0, 0, 1]), window=[2], stride=[1])

    expect(pooled, [[-1, -2, -3]], [[0, -1, -2, 0]])


def test_ceil_mode_starts_no_window_in_the_padding(expect):
    def pooled(p, x):
        return p.avg_pool(x, window=[3, 3], stride=[3, 3], padding=[1, 1], count_padding=True, ceil_mode=True)

    expect(pooled, [[[1, 2], [3, 4]]], [[[1.111111]]])


def test_output_padding_is_computed(expect):
    def spread(p, x):
        weight = p.weight(of=[[[1, 10, 100]]])
        return p.conv(x, weight, stride=[2], padding=[1], output_padding=[1], transposed=True)

    expect(spread, [[1, 2]], [[10, 102, 20, 200]])


@pytest.mark.parametrize("channels", [1, 3, 5, 9])
def test_odd_channel_counts_read_no_scratch(expect, channels):
    ones = torch.ones(7, channels, 3, 3)
    expect(
        lambda p, x: p.conv(x, p.weight(of=ones)), np.ones((channels, 5, 5)), np.full((7, 3, 3), 9 * channels)
    )


@pytest.mark.parametrize("precision", ["strict", "tf32"])
def test_odd_channel_counts_read_no_scratch_in_a_weights_gradient(device, precision):
    p = Differentiable()
    weight = p.weight(7, 5, 3, 3)
    gradient = p.gradient(p.conv(p.input(of=torch.ones(2, 5, 5, 5)), weight, padding=[1, 1]), weight)
    results = run(p.output(alone=gradient, fused=gradient * 0.5 + 1), device, precision=precision)
    expected = np.broadcast_to([[32, 40, 32], [40, 50, 40], [32, 40, 32]], weight.shape)
    np.testing.assert_array_equal(results["alone"], expected)
    np.testing.assert_array_equal(results["fused"], expected / 2 + 1)


@pytest.mark.parametrize("tail", ["", "%z = net.relu %y : !huge"], ids=["alone", "fused"])
def test_offsets_beyond_32_bits_do_not_wrap(tail):
    Path("huge.mlir").write_text(f"""
        !huge = tensor<{2**31 + 8}xf32>
        func.func @main(%x: !huge) -> !huge {{
          %one = net.constant dense<1.0> : tensor<f32>
          %y = net.add %x, %one : (!huge, tensor<f32>) -> !huge
          {tail}
          return {"%z" if tail else "%y"} : !huge
        }}""")
    code = driver.ferrule("compile", "huge.mlir", "--emit", "thread").stdout
    assert code.count("tile.far_slice") == 2, "both the load and the store need 64 bits"


def test_a_dropout_mask_is_not_frozen_in_the_graph(device):
    model = OfParameters(lambda a, b: F.dropout(a) + F.dropout(b), *torch.ones(2, 4096))
    step = compile_step(
        model, weighted_sum, torch.optim.SGD(model.parameters(), 0.125), (UNUSED, UNUSED), device
    )
    step.set_input(UNUSED, torch.ones(1))

    def two_replays(seed):
        step.seed(seed)
        states = [step.state_dict()]
        for _ in range(2):
            step.replay()
            states.append(step.state_dict())
        return [after[name] != before[name] for before, after in itertools.pairwise(states) for name in after]

    masks = two_replays(1)
    for a, b in itertools.combinations([*masks, *two_replays(2)], 2):
        assert 0.45 < (a != b).float().mean() < 0.55
    assert all(map(torch.equal, masks, two_replays(1)))


@pytest.mark.parametrize(
    ("kind", "rates", "expected"),
    [(torch.optim.SGD, [0.1, 0.01, 0], [0.9, 0.89, 0.89]), (torch.optim.Adam, [0.1] * 3, [0.9, 0.8, 0.7])],
    ids=["learning_rate", "adams_step_count"],
)
def test_the_optimiser_is_not_frozen_in_the_graph(device, kind, rates, expected):
    model = OfParameters(lambda w: w, torch.ones(()))
    step = compile_step(model, lambda w, _: w, kind(model.parameters(), 0.5), (UNUSED, UNUSED), device)
    step.set_input(UNUSED, UNUSED)
    for rate, value in zip(rates, expected, strict=True):
        step.set(lr=rate)
        step.replay()
        assert step.state_dict()["values.0"].item() == pytest.approx(value, rel=F32.op_bound)


def test_warming_up_and_tuning_do_not_advance_state(device):
    b = Builder()
    count, x = b.state("count", np.zeros((64, 64), "f")), b.input("x", [64, 64], DType.f32)
    model = ferrule.compile(
        b.finish({"y": x @ count}, {count: count + 1}), device=device, tune=device == "cuda"
    )
    model.set_input(x=np.ones((64, 64), "f"))
    model.capture()
    model.replay()
    assert not model.get_output().any()
    assert (model.get_weights()["count"] == 1).all()


@pytest.mark.parametrize(("dtype", "head"), [(DType.f32, 1), (DType.f16, 64)], ids=["f32", "f16"])
def test_slots_beyond_a_dynamic_length_do_not_leak(device, dtype, head):
    """The slots are those of a longer run before, or the rest of a cache that is cut to the length."""
    b, length = Builder(), symbol(Dimension("length", 1, 4, 4))
    zeros, given = (b.input(name, [1, 1, length, head], dtype) for name in ("zeros", "given"))
    cut = b.slice(b.input("cache", [1, 1, 4, head], dtype), [0] * 4, given.shape)
    outputs = {}
    for name, v in ("given", given), ("cut", cut):
        outputs[f"{name}_fused"] = b.attention(zeros, zeros, v, lambda scores: (scores, None))
        outputs[f"{name}_spelt"] = b.softmax(b.matmul(zeros, zeros, transpose_rhs=True), [-1]) @ v
    cache = np.array([1, 3, nan, nan], dtype.numpy).repeat(head).reshape(1, 1, 4, head)
    for runner in "reference", device:
        model = ferrule.compile(b.finish(outputs), device=runner)
        assert np.isnan(model.run(np.zeros_like(cache), cache, cache)).all()
        results = model.run(np.zeros_like(cache[:, :, :2]), cache[:, :, :2], cache)
        np.testing.assert_array_equal(results, np.full((4, 1, 1, 2, head), 2, dtype.numpy), strict=True)
