"""Layers of few rows and large weights, whose schedules depend on the launches around them."""

import pytest

from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import ferrule, inspect, run, write
from harness.dtypes import F16, F32
from harness.program import Program

MULTIPROCESSORS = 132
PACED = "runs beside the"


def modulated_chain(dtype=F32, length=8, rows=1, depth=1030):
    """A product of 8 MiB or more, whose result scales that of a chain of small layers."""
    p = Program(dtype)
    width = 2048 if dtype is F32 else 4096
    gain = p.linear(p.input(1, depth), p.weight(width, depth))
    y = p.input(rows, 64)
    for _ in range(length - 1):
        y = p.layer_norm(p.linear(y, p.weight(64, 64)))
    return p.output(y=p.linear(y, p.weight(width, 64)) * gain)


def explanation(program):
    return ferrule("compile", write(program).model, "--emit=plan", "--explain", "--precision=tf32").stderr


@pytest.mark.parametrize("dtype", [F32, F16])
def test_a_product_that_is_needed_late_leaves_room_for_a_chain(dtype, device):
    p = modulated_chain(dtype)
    assert PACED in explanation(p)
    assert_matches_twin(p, run(p, device), Accuracy.NETWORK)


@pytest.mark.parametrize(
    "change", [{"length": 3}, {"rows": 4096}, {"depth": 512}], ids=["soon", "beside_tiles", "small"]
)
def test_other_products_keep_their_fastest_kernel(change):
    assert PACED not in explanation(modulated_chain(**change))


def test_heavy_layers_take_half_of_the_gpu_each(device):
    p = Program()
    y = p.tanh(p.conv(p.input(1, 32, 4), p.weight(1024, 32, 1)))
    y = p.group_norm(p.conv(y, p.weight(1024, 1024, 5), padding=[2]), groups=8)
    assert_matches_twin(p.output(y=y), run(p, device), Accuracy.NETWORK)

    plan = inspect("model.mlir")
    kernel = next(each for each in plan["kernels"] if each["name"] == plan["launches"][-1]["kernel"])
    assert kernel["blocks"] <= MULTIPROCESSORS // 2
    assert (kernel["cluster"], kernel["spill_bytes"]) == (1, 0)
