"""The float64 interpreter agrees with PyTorch."""

import numpy as np
import pytest

from cases import CASES
from cases.table import assemble
from harness.accuracy import twins_of
from harness.driver import run


@pytest.mark.parametrize("case", CASES.values(), ids=str)
def test_matches_pytorch(case):
    program, _ = assemble(case)
    results = run(program, "reference")
    assert results.keys() == program.outputs.keys()
    for name, twin in twins_of(program).items():
        np.testing.assert_allclose(results[name], twin, rtol=1e-12, atol=1e-12, err_msg=name, strict=True)
