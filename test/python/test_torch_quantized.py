"""PyTorch's quantisation ops, fake quantisation and float8 tensors."""

import copy
import math
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization

import ferrule
from harness.driver import python_command
from harness.dynamic import BATCH, compile_dynamic, ranges_of
from harness.modules import Holder, compiled, with_buffers
from harness.training import compile_step
from harness.translation import check, check_calls, check_refused, run

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.ao.quantization is deprecated")

ops = torch.ops.quantized_decomposed
E4M3, E5M2, I8, U8 = torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint8
# Multiples of a quarter, so that scales which are powers of two meet ties.
X = torch.randint(-300, 300, (4, 32), generator=torch.Generator().manual_seed(0)) / 4
CODES = (X * 1.5).to(I8)
SCALES, ZEROS = torch.tensor([0.5, 0.317, 2.0, 0.731]), torch.tensor([1, 0, -3, 6])
GROUPS = torch.stack([SCALES, SCALES.flip(0)], 1), torch.stack([ZEROS, -ZEROS], 1)


def round_trip(kind, x, *parameters):
    q = getattr(ops, f"quantize_per_{kind}")(x, *parameters)
    wide = [torch.float32] * (kind in ("token", "channel_group"))
    return q.float(), getattr(ops, f"dequantize_per_{kind}")(q, *parameters, *wide)


def chosen(kind, choose, x, *arguments):
    return round_trip(kind, x, *choose(x, *arguments), -128, 127, I8)


def scaled_product(a, b, a_scale, b_scale, *bias, dtype=torch.float32):
    return torch._scaled_mm(a.to(E4M3), b.to(E4M3).T, a_scale, b_scale, *bias, out_dtype=dtype).float()


FAMILIES = {
    "per_tensor": lambda x, s, z: [
        round_trip("tensor", x, 0.5, 1, -128, 127, I8),
        round_trip("tensor", x.half(), 0.3, 0, 0, 15, U8),
        round_trip("tensor", x, 0.125, 0, -448, 448, E4M3),
        round_trip("tensor", x, 1e-3, 0, -(2**31), 2**31 - 1, torch.int32),
        round_trip("tensor", x, s[1], z[2], -100, 100, I8),
        round_trip("tensor", x, s[0], z[0], z[2], z[3], I8),
    ],
    "per_channel": lambda x, s, z: [
        round_trip("channel", x, s, z, 0, -128, 127, I8),
        round_trip("channel", x.T, s.double(), z, 1, -8, 7, I8),
        round_trip("channel", x, SCALES.double(), 0 * ZEROS, 0, -127, 127, I8),
    ],
    "per_token_and_group": lambda x, s, z: [
        round_trip("token", x, s[:, None], z[:, None], -128, 127, I8),
        ops.quantize_per_token(x.bfloat16(), s[:, None].bfloat16(), z[:, None], -128, 127, I8),
        round_trip("channel_group", x, *GROUPS, -8, 7, I8, 16),
        round_trip("channel_group", x, s[:, None], z[:, None], -128, 127, I8, 128),
    ],
    "chosen_scales": lambda x, _s, _z: [
        chosen("tensor", ops.choose_qparams, x, -128, 127, 1e-7, I8),
        chosen("tensor", ops.choose_qparams_symmetric, x, -128, 127, 1e-7, I8),
        chosen("tensor", ops.choose_qparams, x * 0, -128, 127, 1e-7, I8),
        chosen("token", ops.choose_qparams_per_token, x, I8),
        chosen("token", ops.choose_qparams_per_token_asymmetric, x, I8),
    ],
    "fake": lambda x, s, z: [
        torch.fake_quantize_per_tensor_affine(x, 0.5, 1, -128, 127),
        torch.fake_quantize_per_tensor_affine(x, 0.01, 3, -4096, 4095),
        torch.fake_quantize_per_tensor_affine(x, s[:1], z[3:].int(), 0, 15),
        torch.fake_quantize_per_channel_affine(x, s, z.int(), 0, -128, 127),
        torch.fake_quantize_per_channel_affine(x, s, z + 0.25, 0, -128, 127),
        torch.ops.aten.fake_quantize_per_channel_affine_cachemask(x, s, z.int(), 0, -8, 7),
        torch._fake_quantize_learnable_per_tensor_affine(x, s[:1], z[:1] + 0.3, 0, 255),
        torch._fake_quantize_learnable_per_channel_affine(x, s, z + 0.3, 0, -128, 127),
        ops.fake_quant_per_channel(x, s, z, 0, -128, 127),
    ],
    "products": lambda x, s, _z: [
        torch._int_mm(x.to(I8), CODES.T),
        torch._weight_int8pack_mm(x, CODES, 2 ** s.round()),
        scaled_product(x / 8, x.repeat(4, 1).sign(), s[0], s[2], torch.arange(16.0)),
    ],
}


@pytest.mark.parametrize("name", FAMILIES)
def test_ops_match_pytorch(name, device):
    check(FAMILIES[name], X, SCALES, ZEROS, device=device, rtol=1e-6, atol=0)


def test_a_product_with_scales_for_rows_and_columns(device):
    """Not every release of PyTorch runs this on the CPU."""
    a, b = (X / 8).to(E4M3).float(), X.repeat(4, 1).sign()
    rows, columns = 2 ** SCALES[:, None].round(), torch.arange(16.0)[None]
    actual = run(scaled_product, a, b, rows, columns, device=device)
    torch.testing.assert_close(actual, a @ b.T * rows * columns, rtol=1e-6, atol=0)


def test_a_long_sum_of_positive_float8_products_keeps_its_small_terms(device):
    """Hopper's tensor cores keep only some 14 bits of a running sum of these."""
    a, b = torch.rand(2, 128, 4096, generator=torch.Generator().manual_seed(0)).to(E4M3)
    actual = compiled(Holder(lambda _, a, b: a.float() @ b.float().T), a, b, device=device)(a, b)
    torch.testing.assert_close(actual, a.float() @ b.float().T, rtol=1e-3, atol=0)


def test_a_least_code_above_the_greatest_gives_the_greatest(device):
    def layer(self, x):
        return x @ ops.quantize_per_tensor(self.w, 0.01, 0, 5, -30, I8).float()

    model = with_buffers(layer, w=torch.randn(32, 64))
    assert torch.equal(run(model, X, device=device), X @ torch.full((32, 64), -30.0))


def test_a_result_with_a_scale_of_zero_saturates(device):
    def layer(self, x):
        y = (x.float() * 0.1) @ (self.codes.float() * 0.1) + self.bias
        return ops.quantize_per_channel(y, self.bias * 0, torch.zeros(64).long(), 1, -128, 127, I8)

    model = with_buffers(layer, codes=CODES.T.repeat(1, 16), bias=torch.full((64,), 0.505))
    check(model, CODES, device=device)


def test_quantised_weights_stay_codes_at_any_batch_size():
    def layer(self, x):
        weight = ops.dequantize_per_channel(self.codes, self.scales, self.zeros, 0, -128, 127, I8)
        return chosen("token", ops.choose_qparams_per_token_asymmetric, x, I8)[1] @ weight.T

    model = with_buffers(layer, codes=CODES, scales=SCALES.double(), zeros=ZEROS)
    result = compile_dynamic(model, [X], (({0: BATCH},),), "reference")
    assert ranges_of(result).keys() == {"b"}
    for x in X, X[:1]:
        torch.testing.assert_close(result(x), model(x), rtol=1e-5, atol=1e-2)
    assert result.get_weights()["codes"].dtype == np.int8


def test_a_saved_program_loads_in_a_process_that_has_not_registered_the_ops():
    model = Holder(lambda _, x: round_trip("tensor", x, 0.5, 1, -128, 127, I8))
    torch.export.save(torch.export.export(model, (X,)), "model.pt2")
    process = python_command("run", "model.pt2", "--device", "reference")
    assert process.returncode == 0, process.stderr


def test_scaled_mm_with_recipes():
    def product(a, b, scale):
        return F.scaled_mm(a, b.T, scale, F.ScalingType.TensorWise, scale, F.ScalingType.TensorWise)

    a, b, scale = (X / 8).to(E4M3), X.repeat(4, 1).sign().to(E4M3), torch.tensor(0.5)
    model = Holder(lambda _, *operands: product(*operands))
    assert torch.equal(compiled(model, a, b, scale)(a, b, scale), (a.float() @ b.float().T / 4).bfloat16())


def test_a_scale_for_each_block():
    """Only a GPU has this variant in PyTorch."""
    a, b = X.repeat(4, 8).sign(), X.repeat(32, 8).sign()
    a_scale, b_scale = torch.arange(32.0).view(2, 16).T, torch.tensor([[0.5, 4]]).T
    expected = (a * a_scale.repeat_interleave(128, 1)) @ (b.T * b_scale.repeat_interleave(128, 0))
    model = Holder(lambda _, *operands: scaled_product(*operands))
    assert torch.equal(compiled(model, a, b, a_scale, b_scale)(a, b, a_scale, b_scale), expected)


@pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
def test_float8_is_converted_as_pytorch_does(dtype, device):
    x = torch.tensor([447, 465, 1000, -1e6, 17, 19, 61440, math.inf, math.nan, 2**-10, 3 * 2**-17])
    other = E5M2 if dtype is E4M3 else E4M3

    def conversions(x):
        return [y.to(dtype).float() for y in (x, x.half(), x.to(other), x[:6].int())]

    check(conversions, x, device=device, rtol=0, atol=0)


def test_float8_inputs_outputs_weights_and_state(device, place):
    def step(self, x, row):
        self.cache[row] = x[:1]
        return torch.cat([self.cache, self.table[row], x.flip(0)])

    x, row = X.to(E4M3).to(place), torch.tensor([2], device=place)
    model = with_buffers(step, cache=torch.zeros(3, 32).to(E4M3), table=(-X).to(E4M3)).to(place)
    result = compiled(model, x, row, device=device)
    y = result(x, row)
    assert (y.dtype, y.device) == (E4M3, x.device)
    assert torch.equal(y.float(), model(x, row).float())

    result.set_weights({"table": torch.ones(4, 32).to(E4M3)})
    array = result(X.numpy().astype(ml_dtypes.float8_e4m3fn), np.int64([0]))
    assert array.dtype == ml_dtypes.float8_e4m3fn
    assert (array[3] == 1).all()
    with pytest.raises(ferrule.InputError, match="beyond the range of float8_e4m3fn"):
        compiled(model, x, row, weights={"table": X * 100})


def test_float8_codes_do_not_replace_a_float_weight():
    with pytest.raises(ferrule.InputError, match=r"must be float32\[4, 32\], got float8_e5m2"):
        compiled(nn.Linear(32, 4), X, weights={"weight": X.to(E5M2)})


def prepared(kind):
    """A layer between fake quantisers, which have seen an input."""
    torch.manual_seed(0)
    by_channel = {
        "observer": quantization.MovingAveragePerChannelMinMaxObserver,
        "qscheme": torch.per_channel_symmetric,
    }
    config = quantization.QConfig(
        kind.with_args(), kind.with_args(dtype=torch.qint8, quant_min=-128, quant_max=127, **by_channel)
    )
    model = nn.Sequential(kind(), torch.ao.nn.qat.Linear(32, 8, qconfig=config), kind())
    model(X)
    return model.eval()


@pytest.mark.parametrize("kind", [quantization.FakeQuantize, quantization.FusedMovingAvgObsFakeQuantize])
def test_fake_quantize_modules(kind, device):
    model = prepared(kind)
    check_refused("its observer is on.*disable_observer", model, X)
    check_calls(model.apply(quantization.disable_observer), [X], [X * 2], device=device)
    check_calls(model.apply(quantization.disable_fake_quant), [X / 8])


def test_the_gradient_passes_through_fake_quantisation():
    def layer(self, x):
        return x @ torch.fake_quantize_per_tensor_affine(self.weight, 0.5, 0, -128, 127).T

    model = Holder(layer, weight=nn.Parameter(X.clone()))
    twin = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    step = compile_step(model, lambda y, _target: y.sum(), optimizer, (X, X))
    step(X, X)
    twin(X).sum().backward()
    assert not twin.weight.grad.all()
    torch.testing.assert_close(torch.as_tensor(step.get_weights()["weight"]), X - twin.weight.grad)


@pytest.mark.parametrize(
    ("reason", "function"),
    [
        ("float8_e4m3fnuz is not one of", lambda x: x.to(torch.float8_e4m3fnuz).float()),
        ("float8_e8m0fnu is not one of", lambda x: x.to(torch.float8_e8m0fnu).float()),
        ("float4_e2m1fn_x2 is not one of", lambda x: x.to(U8).view(torch.float4_e2m1fn_x2)),
        ("there is no mul in float8_e5m2", lambda x: x.to(E5M2) * x.to(E5M2)),
    ],
)
def test_refusal_names_the_cause(reason, function):
    check_refused(reason, function, X)


def test_modules_that_were_quantised_in_eager_mode_are_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(32, 4)))
    check_refused("Linear '0' is quantised in PyTorch's eager mode", model, X)
