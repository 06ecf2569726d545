"""Sequences of tensors within an ONNX model."""

import numpy as np
import pytest

from harness.onnx_models import compiled, normal, parse, refused

NUMBERS = {"last": np.array(-1), "one": np.array(1), "two": np.array(2), "sizes": np.int64([1, 4])}


def model(nodes):
    return parse(f"g (float[3, 5] x, int64 i) => (float[] y) {{ {nodes} }}", **NUMBERS)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("s = SplitToSequence<axis = 1>(x, two)  y = SequenceAt(s, last)", lambda x: x[:, 4:]),
        ("s = SplitToSequence<axis = -1>(x, sizes)  y = SequenceAt(s, one)", lambda x: x[:, 1:]),
        (
            "s = SplitToSequence<keepdims = 0>(x)  t = SequenceErase(s, one) "
            "y = ConcatFromSequence<axis = -1, new_axis = 1>(t)",
            lambda x: x[::2].T,
        ),
        (
            "e = SequenceEmpty()  n = Neg(x)  s = SequenceInsert(e, x)  t = SequenceInsert(s, n, last) "
            "y = ConcatFromSequence<axis = 0>(t)",
            lambda x: np.concatenate([-x, x]),
        ),
        ("s = SequenceConstruct(x, x)  n = SequenceLength(s)  y = Gather(x, n)", lambda x: x[2]),
    ],
)
def test_sequences_are_resolved_at_import(nodes, expected):
    x = normal(3, 5)
    np.testing.assert_array_equal(compiled(model(nodes), "reference")(x, np.array(0)), expected(x))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = SequenceAt(s, i)", "'position' must be a constant, but depends on the input 'i'"),
        ("y = SequenceAt(s, two)", "the position 2 is out of range for a sequence of 2"),
        ("y = SequenceAt(x, one)", "its first input must be a sequence"),
        ("y = Neg(s)", "not sequences"),
        ("y = SequenceErase(s)", "only tensors are supported"),
    ],
)
def test_other_uses_are_refused(nodes, message):
    assert message in str(refused(model(f"s = SequenceConstruct(x, x)  {nodes}")))
