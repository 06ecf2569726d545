"""The shorter formulas for 16-bit results, on every number of those types."""

import numpy as np
import pytest
import torch

from harness.driver import run
from harness.dtypes import BF16, F16
from harness.program import Program


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize("op", ["gelu", "gelu_tanh", "silu", "sigmoid"])
def test_is_within_one_unit_in_the_last_place(op, dtype, device):
    numbers = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype.torch_type)
    p = Program(dtype)
    y = p.apply(op, p.input(of=numbers[numbers.isfinite()].double()))
    found, exact = run(p.output(y=y), device)["y"].astype(np.float64), y.twin.numpy()
    unit = torch.finfo(dtype.torch_type).eps * 2.0 ** (np.frexp(exact)[1] - 1) * (exact != 0)
    assert (np.abs(found - exact) <= np.maximum(unit, 1e-7)).all()
