"""Judges a program's outputs."""

import enum

import numpy as np

from harness.dtypes import F32, TF32


class Accuracy(enum.Enum):
    EXACT = enum.auto()  # the reference, rounded to the output's type
    ELEMENT = enum.auto()  # one op's bound on each element, so that large values hide nothing
    OP = enum.auto()  # one op's bound on the whole tensor
    NETWORK = enum.auto()  # a network's bound on the whole tensor


def relative_error(actual, expected):
    return np.linalg.norm(np.ravel(actual - expected)) / np.linalg.norm(np.ravel(expected))


def assert_accurate(program, results, reference, accuracy, precision="strict"):
    """Checks a device's results, given an `Accuracy` by output name. Reports every output that is wrong."""
    assert results.keys() == program.outputs.keys()
    faults = [
        f"{name}: {fault}"
        for name, value in program.outputs.items()
        if (fault := _find_fault(value, results[name], reference[name], accuracy[name], precision))
    ]
    assert not faults, "\n".join(faults)


def assert_matches_twin(program, results, accuracy=Accuracy.OP, precision="strict"):
    assert_accurate(program, results, twins_of(program), dict.fromkeys(program.outputs, accuracy), precision)


def twins_of(program):
    return {name: value.twin.numpy() for name, value in program.outputs.items()}


def _find_fault(value, actual, expected, accuracy, precision):
    if (actual.dtype, actual.shape) != (value.dtype.npy_type, value.shape):
        return f"expected {value.type}, got {actual.dtype} {actual.shape}"
    actual = actual.astype(np.float64)
    rounded = value.dtype.round(expected).double().numpy()  # overflows where the device must
    differs = (actual != rounded) & ~(np.isnan(actual) & np.isnan(rounded))
    finite = np.isfinite(rounded) & np.isfinite(actual)
    limits = TF32 if precision == "tf32" and value.coarsest is F32 else value.coarsest

    wrong = differs & ~finite
    if accuracy is Accuracy.EXACT or not value.twin.is_floating_point():
        wrong = differs
    elif accuracy is Accuracy.ELEMENT:
        wrong |= differs & ~np.isclose(actual, expected, rtol=limits.op_bound, atol=limits.underflow)
    elif differs.any() and not wrong.any():
        bound = limits.op_bound if accuracy is Accuracy.OP else limits.network_bound
        if not (error := relative_error(actual[finite], expected[finite])) <= bound:
            return f"the error {error:.2e} exceeds {bound:.0e}"
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return f"{wrong.sum()} of {wrong.size} wrong; {first} should be {expected[first]}, got {actual[first]}"
