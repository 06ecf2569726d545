"""Generated kernels agree with the reference."""

from dataclasses import replace

import pytest

from cases import COMPOSITIONS, CONTRACTIONS, OPS
from cases.table import assemble
from harness.accuracy import assert_accurate
from harness.driver import run
from harness.dtypes import F32


def check(cases, device, *flags, precision="strict"):
    program, accuracy = assemble(*cases)
    results = run(program, device, *flags, precision=precision)
    assert_accurate(program, results, run(program, "reference"), accuracy, precision)


def on_each_device(cases):
    """Opening the GPU takes far longer than a case does, so there several share a program."""
    batches = [cases[first : first + 10] for first in range(0, len(cases), 10)]
    return pytest.mark.parametrize(
        ("cases", "device"),
        [pytest.param([case], "sim", id=f"sim-{case}") for case in cases]
        + [pytest.param(batch, "cuda", id=f"cuda-{batch[0]}-on", marks=pytest.mark.gpu) for batch in batches],
    )


@on_each_device(OPS)
def test_op(cases, device):
    check(cases, device)


@on_each_device(COMPOSITIONS)
def test_fused(cases, device):
    check(cases, device)


@on_each_device(COMPOSITIONS)
def test_unfused(cases, device):
    check(cases, device, "--no-fusion")


@on_each_device(CONTRACTIONS)
def test_tf32(cases, device):
    check([replace(case, dtypes=[F32]) for case in cases], device, precision="tf32")
