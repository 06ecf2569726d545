"""The parts of bench/ that need no GPU."""

from math import nan

import numpy as np
import pytest

from harness.driver import outputs_of
from table import Row, render, splice
from time_ferrule import FerruleResult, NoResultError, checked_error, reference, write_files
from time_torch import TorchResult
from workloads import WORKLOADS

ADD_ONE, CONV1D_BLOCK, SMALL_BLOCK = WORKLOADS[:3]


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_mlir_and_module_are_the_same_model(workload, tmp_path):
    results = outputs_of("run", *write_files(workload, tmp_path), "--device", "reference")
    np.testing.assert_allclose(results["y"], reference(workload).numpy(), rtol=1e-12, atol=1e-12)


def test_rounding_is_accepted():
    assert 0 < checked_error(SMALL_BLOCK, reference(SMALL_BLOCK).float()) < 1e-7


@pytest.mark.parametrize(
    ("count", "offset", "message"),
    [(1, nan, "error nan"), (1, 0.006, "an element"), (4096, 0.004, "exceeds")],
)
def test_wrong_output_gets_no_time(count, offset, message):
    output = reference(SMALL_BLOCK)
    output.view(-1)[:count] += offset
    with pytest.raises(NoResultError, match=message):
        checked_error(SMALL_BLOCK, output)


def test_table():
    rows = [
        Row(ADD_ONE, FerruleResult(1, 2.2, 5.0, 0.0), TorchResult(2.0, 1)),
        Row(CONV1D_BLOCK, FerruleResult(1, 8.0, 14.5, 2e-7), TorchResult(86.4, 7)),
        Row(SMALL_BLOCK, FerruleResult(2, 4.0, 9.0, 3e-4), TorchResult(10.0, 6)),
        Row(SMALL_BLOCK, FerruleResult(2, 5.0, 9.0, 3e-4), TorchResult(10.0, 6)),
    ]
    caption, _, header, rule, *lines = render(rows, "NVIDIA H100", "2.11.0").splitlines()
    assert "NVIDIA H100" in caption
    assert "PyTorch 2.11.0" in caption
    assert {line.count("|") for line in (header, rule, *lines)} == {11}
    assert lines[1] == "| `conv1d_block` | 1 | 8.00 | 14.50 | 86.40 | 7 | 10.8× | 2.0e-07 | ≤ 8.5 µs | yes |"
    assert [line.split()[-2] for line in lines] == ["**no**", "yes", "yes", "**no**"]


def test_splice_replaces_only_the_table():
    document = "Before\n<!-- benchmark -->\n{}\n<!-- /benchmark -->\nAfter\n"
    assert splice(document.format("old\nrows"), "new") == document.format("new")


@pytest.mark.parametrize("document", ["", "<!-- benchmark -->", "<!-- /benchmark --> <!-- benchmark -->"])
def test_splice_needs_both_markers(document):
    with pytest.raises(ValueError, match="benchmark"):
        splice(document, "new")
