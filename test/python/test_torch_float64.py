"""float64 tables that meet a model's inputs keep their accuracy, or are refused."""

import math

import pytest
import torch
from safetensors.torch import save_file
from torch import tensor

import ferrule
from ferrule.from_torch import import_module
from harness.driver import assert_refused
from harness.modules import Holder, compiled, with_buffers
from harness.translation import check, check_refused, run

FREQUENCIES = 1e4 ** -torch.linspace(0, 1, 8, dtype=torch.float64)


def test_the_angles_of_distant_positions(device):
    def rotary(positions, counts):
        angles = torch.outer(positions, FREQUENCIES)
        shifted = (counts[:, None].double() @ FREQUENCIES[None] + math.pi / 3).repeat_interleave(2, 1)
        tables = torch.cat([angles.cos(), angles.sin()], 1), 1.25 * shifted.sin(), (-angles / 1e5).exp()
        return [each.float() for each in tables]

    positions, counts = tensor([0, 0.3, -977.7, 131071, 1e6 + 0.5]), tensor([3, -70001, 2**24 + 1])
    check(rotary, positions, counts, device=device, rtol=4e-7, atol=4e-7)


def test_an_angle_that_has_too_few_bits_gives_nan(device):
    def waves(x):
        wide = x.double()
        return torch.stack([(wide * 1.1e-29).sin(), (wide / 4).sin(), (wide * 0.987).cos()]).float()

    x = tensor([4e9, -1e10, 1e15, 1e36, torch.finfo().max])
    expected = waves(x)
    expected[2, 1:] = math.nan
    torch.testing.assert_close(run(waves, x, device=device), expected, rtol=0, atol=2e-5, equal_nan=True)


def test_arithmetic_keeps_the_digits_that_cancel(device):
    def residues(x):
        wide = x.double()
        results = (wide + 1e6 + 1e-3) - 1e6, wide / 3 - x / 4, 1 / wide - 1
        return [each.float() for each in (*results, wide * wide - 1)]

    x = tensor([1 + 2**-20, 1 - 2**-18, -3.7, 2e-3, 0, math.inf, -math.inf, math.nan, 3e38])
    check(residues, x, device=device, rtol=2e-6, atol=0)


def test_a_value_may_leave_the_range_of_f32_and_come_back(device):
    def excursions(x):
        wide = x.double()
        square = wide * wide
        moved = torch.cat([square, wide]).flip(0).split(len(x))[1]
        results = square / 1e30, square * 1e30, (square + wide) / wide, 1 / moved * wide.flip(0)
        return [each.float() for each in results]

    x = tensor([1e30, -3e38, 1e20, 1.5, 1e-25, -2e-37, 0, math.inf, math.nan])
    check(excursions, x, device=device, rtol=2e-7, atol=1e-40)


def test_so_may_an_exponential(device):
    def ratios(x):
        wide = x.double()
        return (wide.exp() / (wide - 1).exp()).float(), (-(2**wide) * 1e-30).float()

    check(ratios, tensor([-700, -120, 0.5, 100, 130, 700, -math.inf]), device=device, rtol=1e-6, atol=1e-37)


def test_a_rotation_needs_no_scale():
    def rotate(_, x):
        return (x * FREQUENCIES.cos() - x.flip(0) * FREQUENCIES.sin()).float(), (
            x * FREQUENCIES
        ).cos().float()

    assert "compare ge" not in import_module(Holder(rotate), torch.ones(8)).network.text


def test_a_schedule_is_computed_at_import_and_read_at_an_input():
    def weigh(x, steps):
        kept = (1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0)
        return (1 - kept[steps]).float() * x, (kept.sqrt()[steps] * x).half(), kept.lgamma().float()[steps]

    check(weigh, torch.ones(3), tensor([0, 1, 999]), rtol=1e-7, atol=0)


def test_a_large_table_is_computed_at_import():
    def last_row(x):
        return x * torch.outer(torch.arange(1e4, dtype=torch.float64), FREQUENCIES).tan()[-1].float()

    check(last_row, torch.ones(8), rtol=0, atol=0)


def test_a_table_in_the_state_dict_is_a_weight_of_f32():
    model = Holder(lambda self, x, steps: (self.table[steps] * x).float())
    model.register_buffer("table", FREQUENCIES.clone())
    ours = compiled(model, *(inputs := (torch.ones(2), tensor([7, 1]))))
    model.table.sqrt_()
    ours.set_weights({"table": model.table.float()})
    torch.testing.assert_close(ours(*inputs), model(*inputs))
    model.function = lambda self, x: (1 - self.table).float() * x
    check_refused("not supported on a weight", model, torch.ones(8))


@pytest.mark.parametrize("value", [1e50, -1e-50, 1e-42])
def test_a_scaled_weight_beyond_f32_is_refused(value):
    usual, beyond = tensor([[0, math.inf], [1, value]], dtype=torch.float64)
    x, reason = torch.ones(2), "weight 'table' holds .* beyond the range of float32"
    model = with_buffers(lambda self, x: (self.table.flip(0) * x).float(), table=usual)
    ours = compiled(model, x)
    with pytest.raises(ferrule.InputError, match=reason):
        compiled(model, x, weights={"table": beyond})
    with pytest.raises(ferrule.InputError, match="must be float32"):
        ours.set_weights({"table": beyond})
    model.table = beyond
    check_refused(reason, model, x)


def test_an_artifact_refuses_a_tiny_value_only_for_a_scaled_weight():
    x, tiny = torch.ones(1), tensor([1e-50], dtype=torch.float64)
    model = with_buffers(lambda self, x: (self.wide * x).float() + self.narrow, wide=x.double(), narrow=x + 1)
    compiled(model, x).save("model.ferrule")
    save_file({"wide": tiny, "narrow": x}, "tiny.safetensors")
    with pytest.raises(ferrule.InputError, match="weight 'wide' holds 1e-50"):
        ferrule.compile("model.ferrule", weights={"wide": tiny}, device="reference")
    assert_refused("run", "model.ferrule", "--weights=tiny.safetensors", saying=["weight 'wide' holds 1e-50"])
    for weights, expected in (None, 3), ({"wide": x.double() * 5, "narrow": tiny}, 5):
        assert ferrule.compile("model.ferrule", weights=weights, device="reference")(x) == expected


def test_a_weight_that_is_only_rounded_may_be_beyond_f32():
    table = tensor([1e50, 1e-50], dtype=torch.float64)
    check(with_buffers(lambda self, x: self.table.float() * x, table=table), torch.ones(2))


REFUSED = {
    "a result": (lambda x: x * FREQUENCIES, "element type float64"),
    "a sum": (lambda x: (x * FREQUENCIES).sum().float(), "in float64, it is not supported"),
    "a comparison": (lambda x: x * FREQUENCIES > 0.1, "in float64, it is not supported"),
    "an integer": (lambda x: (x * FREQUENCIES).long(), "in float64, it is not supported"),
    "cancelling a function": (lambda x: (1 - (x * FREQUENCIES).cos()).float(), "result of a function"),
    "a constant beyond f32": (lambda x: (x * (FREQUENCIES * 1e-60) * 1e60).float(), "must be from"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_what_would_lose_accuracy(name):
    model, reason = REFUSED[name]
    check_refused(reason, model, torch.ones(8))
