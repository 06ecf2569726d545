"""Random programs with named dimensions, against the reference on the same programs at fixed sizes."""

import os

import numpy as np
import pytest

import ferrule
from harness.dtypes import F16, F32, TF32
from harness.random_dynamic import RandomProgram

FIRST, END = map(int, os.environ.get("FERRULE_DYNAMIC_SEEDS", "0:24").split(":"))
BOUNDS = {"strict": F32.network_bound, "tf32": TF32.network_bound, "f16": F16.network_bound}


def results_of(model, inputs, states):
    """The outputs of a run that starts from these states, and then the states."""
    model.set_weights(states)
    outputs = model(**inputs)
    weights = model.get_weights() if states else {}
    return [*(outputs if isinstance(outputs, tuple) else [outputs]), *(weights[name] for name in states)]


def assert_close(found, expected, bound, sizes):
    """Terms are near 1, so a result that is far smaller has cancelled, and is not judged by its own size."""
    assert found.shape == expected.shape, sizes
    scale = max(np.linalg.norm(expected), 0.1 * np.sqrt(expected.size))
    assert np.linalg.norm(found - expected) <= bound * scale, sizes


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_random_program(device, seed):
    program = RandomProgram(seed)
    # Rounding may move a gradient to another element of a maximum.
    precision = "strict" if program.has_gradient else list(BOUNDS)[seed % 3]
    target = "sm_80" if seed % 4 == 3 else "sm_90a"
    model = ferrule.compile(program.network, device=device, precision=precision, target=target)
    largest, *others = program.draw_sizes()
    # A larger run leaves NaN wherever a smaller one might wrongly read.
    poison = program.draw_inputs(largest)
    model(**{name: x * np.float32("nan") if x.dtype == np.float32 else x for name, x in poison.items()})
    for sizes in *others, largest:
        # No static program has an empty tensor, so there the reference runs the symbolic one.
        reference = ferrule.compile(program.static(sizes) or program.network, device="reference")
        inputs = program.draw_inputs(sizes)
        results = (results_of(each, inputs, program.states) for each in (model, reference))
        for found, expected in zip(*results, strict=True):
            assert_close(found, expected, BOUNDS[precision], sizes)
