"""The judge that the other tests rely on can fail."""

from math import inf, nan

import numpy as np
import pytest

from harness.accuracy import Accuracy, assert_matches_twin
from harness.dtypes import F16, F32
from harness.program import Program


def judge(expected, actual, accuracy, dtype=F32, precision="strict"):
    p = Program(dtype)
    p.output(y=p.input(of=expected) * 2)
    assert_matches_twin(p, {"y": np.array(actual, dtype.npy_type)}, accuracy, precision)


@pytest.mark.parametrize(
    ("halves", "right", "wrong", "accuracy"),
    [
        ([1, 2], [2, 4], [2, 4.000001], Accuracy.EXACT),
        ([1e-9, 2], [2.00001e-9, 4], [0, 4], Accuracy.ELEMENT),
        ([1, 2], [2, 4.00001], [2, 4.0001], Accuracy.OP),
        ([1, 2], [2, 4.0001], [2, 4.001], Accuracy.NETWORK),
        ([1, 2], [2, 4], [2, nan], Accuracy.OP),
        ([1, nan], [2, nan], [2, 0], Accuracy.OP),
        ([1, inf], [2, inf], [2, -inf], Accuracy.OP),
        ([1, 1], [2, 2], [2], Accuracy.OP),
    ],
)
def test_tells_right_from_wrong(halves, right, wrong, accuracy):
    judge(halves, right, accuracy)
    with pytest.raises(AssertionError, match="y: "):
        judge(halves, wrong, accuracy)


def test_overflow_is_expected_where_the_type_overflows():
    judge([60000], [inf], Accuracy.OP, F16)
    with pytest.raises(AssertionError, match="got 65504"):
        judge([60000], [65504], Accuracy.OP, F16)


def test_tf32_has_its_own_bound():
    judge([1, 2], [2, 4.004], Accuracy.OP, precision="tf32")
    with pytest.raises(AssertionError, match="exceeds 1e-03"):
        judge([1, 2], [2, 4.005], Accuracy.OP, precision="tf32")
