"""`--precision f16` and `bf16` round an f32 model's products, and nothing that needs more."""

from dataclasses import replace

import pytest
import torch

from cases import CASES
from cases.table import assemble
from harness.accuracy import relative_error, twins_of
from harness.driver import inspect, run, write
from harness.dtypes import BF16, F16, F32, I64
from harness.gradients import Differentiable
from harness.program import Program

in_16_bits = pytest.mark.parametrize("dtype", [F16, BF16], ids=lambda dtype: dtype.name)


def errors(program, device, dtype):
    results = run(program, device, precision=dtype.name)
    assert {result.dtype.type for result in results.values()} == {F32.npy_type}
    return {name: relative_error(results[name], twin) for name, twin in twins_of(program).items()}


@in_16_bits
def test_networks_have_the_error_of_their_type(dtype, device):
    names = [
        "block.unet",
        "block.attention",
        "loop.tiled.weights_by_pass",
        "loop.stream.convs_and_norms",
        "results.stream.linears_with_readers",
        "results.linears_are_carried",
    ]
    program, _ = assemble(*(replace(CASES[name], dtypes=[F32]) for name in names))
    for name, error in errors(program, device, dtype).items():
        assert F32.op_bound < error <= dtype.network_bound, name


@in_16_bits
def test_activations_take_half_the_memory(dtype):
    p = Program()
    p.output(y=p.linear(p.relu(p.linear(p.input(128, 32), p.weight(256, 32))), p.weight(32, 256)))
    assert inspect(write(p).model, "--precision", dtype.name)["workspace_bytes"] <= 128 * (256 + 32) * 2


@in_16_bits
def test_a_timestep_stays_exact_for_other_readers(dtype, device):
    p = Program()
    time = p.input(4, 16, within=(0, 1)) * 512
    p.output(product=p.linear(time, p.weight(8, 16)), wave=p.sin(time))
    assert errors(p, device, dtype)["wave"] <= F32.network_bound


@in_16_bits
@pytest.mark.parametrize("kind", ["pool", "reduce", "scan", "scatter"])
def test_a_maximum_between_products_keeps_its_gradient(kind, dtype, device):
    """The products are exact, and the maxima are not numbers of 16 bits."""
    p = Differentiable()
    gains = p.weight(of=torch.linspace(1.11, 1.93, 8).view(1, 8, 1, 1))
    pixels = torch.randperm(64, generator=torch.Generator().manual_seed(0)).view(1, 1, 8, 8)
    x = p.conv(p.input(of=pixels.float()), p.weight(of=torch.ones(8, 1, 1, 1)))
    x = (x - p.reduce("mean", x, axes=[2, 3], keep_dims=True)) * gains  # as in a batch norm
    largest = {
        "pool": lambda: p.max_pool(x, window=[3, 3], stride=[2, 2], padding=[1, 1]),
        "reduce": lambda: p.reduce("max", x, axes=[3], keep_dims=True),
        "scan": lambda: p.scan("max", x, axes=[3]),
        "scatter": lambda: p.scatter(x * 0.7, p.input(of=[0, 1] * 4, dtype=I64), x, axis=3, combine="max"),
    }[kind]()
    y = p.conv(largest, p.weight(8, 8, 1, 1))
    p.output(gradient=p.gradient(y * y, gains))
    assert errors(p, device, dtype)["gradient"] <= dtype.network_bound


def test_a_mask_does_not_overflow(device):
    """A row that is masked throughout gives equal shares, not NaN."""
    p = Program()
    keep = p.compare("gt", p.input(128, 1), p.constant(0.0))
    scores = p.matmul(p.input(128, 32), p.input(128, 32), transpose_rhs=True)
    p.output(y=p.softmax(p.select(keep, scores, p.constant(-1e9)), axes=[1]))
    assert errors(p, device, F16)["y"] <= F16.network_bound


def test_a_square_does_not_overflow(device):
    p = Program()
    y = p.linear(p.input(128, 32) * 200, p.weight(64, 32))
    p.output(y=p.reduce("mean", y * y, axes=[1]))
    assert errors(p, device, F16)["y"] <= F16.network_bound


def test_an_additive_mask_does_not_overflow(device):
    p = Program()
    mask = p.select(p.compare("gt", p.input(64, 512), p.constant(0.0)), p.constant(0.0), p.constant(-1e9))
    p.output(y=p.reduce("mean", p.matmul(p.input(64, 32), p.input(32, 512)) + mask, axes=[1]))
    assert errors(p, device, F16)["y"] <= F16.network_bound


def test_what_is_joined_to_a_product_stays_exact_for_other_readers(device):
    p = Program()
    joined = p.concat(p.matmul(p.input(64, 32), p.input(32, 56)) * 1e-3, p.input(64, 8) + 1000, axis=1)
    p.output(y=p.matmul(joined, p.input(64, 64)), waves=p.sin(joined))
    assert errors(p, device, BF16)["waves"] <= 1e-3
