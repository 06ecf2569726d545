"""Generated kernels agree with the reference."""

import pytest

from cases import COMPOSITIONS, OPS
from cases.table import assemble
from harness.accuracy import assert_accurate
from harness.driver import run


def check(case, device, *flags):
    program, accuracy = assemble(case)
    assert_accurate(program, run(program, device, *flags), run(program, "reference"), accuracy)


@pytest.mark.parametrize("case", OPS, ids=str)
def test_op(case, device):
    check(case, device)


@pytest.mark.parametrize("case", COMPOSITIONS, ids=str)
def test_fused(case, device):
    check(case, device)


@pytest.mark.parametrize("case", COMPOSITIONS, ids=str)
def test_unfused(case, device):
    check(case, device, "--no-fusion")
