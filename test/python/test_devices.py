"""Generated kernels agree with the reference."""

from dataclasses import replace

import pytest

from cases import COMPOSITIONS, CONTRACTIONS, OPS
from cases.table import assemble
from harness.accuracy import assert_accurate
from harness.driver import run
from harness.dtypes import F32


def check(case, device, *flags, precision="strict"):
    program, accuracy = assemble(case)
    results = run(program, device, *flags, precision=precision)
    assert_accurate(program, results, run(program, "reference"), accuracy, precision)


@pytest.mark.parametrize("case", OPS, ids=str)
def test_op(case, device):
    check(case, device)


@pytest.mark.parametrize("case", COMPOSITIONS, ids=str)
def test_fused(case, device):
    check(case, device)


@pytest.mark.parametrize("case", COMPOSITIONS, ids=str)
def test_unfused(case, device):
    check(case, device, "--no-fusion")


@pytest.mark.parametrize("case", CONTRACTIONS, ids=str)
def test_tf32(case, device):
    check(replace(case, dtypes=[F32]), device, precision="tf32")
