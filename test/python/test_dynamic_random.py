"""Random programs with named dimensions, against the reference on the same programs at fixed sizes."""

import os
from pathlib import Path

import numpy as np
import pytest

import ferrule
from harness.accuracy import relative_error
from harness.dtypes import F16, F32, TF32
from harness.random_dynamic import RandomProgram

FIRST, END = map(int, os.environ.get("FERRULE_DYNAMIC_SEEDS", "0:24").split(":"))
BOUNDS = {"strict": F32.network_bound, "tf32": TF32.network_bound, "f16": F16.network_bound}


def outputs_of(model, inputs):
    results = model(**inputs)
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_random_program(device, seed):
    program = RandomProgram(seed)
    precision, target = list(BOUNDS)[seed % 3], "sm_80" if seed % 4 == 3 else "sm_90a"
    weights = program.network.weights
    Path("dynamic.mlir").write_text(program.dynamic_text())
    model = ferrule.compile(
        "dynamic.mlir", device=device, precision=precision, target=target, weights=weights
    )
    # A larger run leaves NaN wherever a smaller one might wrongly read.
    largest = program.draw_inputs(program.most)
    model(**{name: x * np.float32("nan") if x.dtype == np.float32 else x for name, x in largest.items()})
    for sizes in program.draw_sizes(), program.draw_sizes(), program.most:
        Path("static.mlir").write_text(program.text(sizes))
        reference = ferrule.compile("static.mlir", device="reference", weights=weights)
        inputs = program.draw_inputs(sizes)
        for found, expected in zip(outputs_of(model, inputs), outputs_of(reference, inputs), strict=True):
            assert found.shape == expected.shape
            assert (found == expected).all() or relative_error(found, expected) <= BOUNDS[precision], sizes
