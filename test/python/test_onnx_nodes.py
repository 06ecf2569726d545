"""ONNX's own node tests, from the installed package, on the simulator.

A case is either refused at import or must give the right answer. `onnx_refusals.txt` lists the refused
cases of supported ops; run this file as a script to write it afresh.
"""

import copy
import functools
import re
import textwrap
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

from ferrule import UnsupportedError
from ferrule.composites.randomness import GENERATOR
from ferrule.from_onnx import import_model, randomness, supported_ops
from ferrule.from_onnx.sequences import MAKERS, READERS
from ferrule.from_onnx.tensors import FOUR_BITS, numpy_type
from ferrule.ports.calling import Calling
from ferrule.storage.tensor_files import write_weights_of
from harness import driver

REFUSALS = Path(__file__).with_name("onnx_refusals.txt")
SHARDS = 16
FEWEST_PASSES = 550
# ONNX has no cases of these ops, or only some with empty tensors, float64, or sequences as inputs or outputs.
TESTED_ELSEWHERE = {"CastLike", *MAKERS, *READERS, *randomness.TRANSLATORS} - {"Bernoulli"}
# These expect the rounding errors of an FFT in f32 where the answer is 0, so they are evaluated again in f64.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in sorted(load_model_tests(kind="node"), key=lambda c: c.name)}


def as_array(tensor):
    return onnx.numpy_helper.to_array(tensor) if isinstance(tensor, onnx.TensorProto) else np.asarray(tensor)


def translate(case, inputs):
    """Imports the model, binding as constants only the inputs that decide a shape, an axis or a mode."""
    model = copy.deepcopy(case.model)
    given = dict(zip((port.name for port in model.graph.input), inputs, strict=False))
    while True:
        dims = {
            size.dim_param or f"{port.name}.{axis}": given[port.name].shape[axis]
            for port in model.graph.input
            for axis, size in enumerate(port.type.tensor_type.shape.dim)
            if port.name in given and not size.HasField("dim_value")
        }
        try:
            return import_model(model, dims), given
        except UnsupportedError as error:
            needs = "".join(reason.partition("depends on the input")[2] for _, _, reason in error.ops)
            names = set(re.findall(r"'([^']*)'", needs))
            # An empty tensor has no data to pass at run time.
            names |= {name for op, name, reason in error.ops if op == "input" and is_empty_list(given[name])}
            if not names:
                raise
            model.graph.initializer.extend(
                onnx.numpy_helper.from_array(as_array(given.pop(name)), name) for name in sorted(names)
            )


def is_empty_list(tensor):
    return isinstance(tensor, np.ndarray) and tensor.shape == (0,) and tensor.dtype == np.int64


def evaluate_in_f64(model, inputs):
    wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
    feeds = dict(zip((port.name for port in model.graph.input), wide, strict=True))
    return [y.astype(np.float32) for y in ReferenceEvaluator(model).run(None, feeds)]


def check(case, inputs, expected):
    if case.name in INEXACT:
        expected = evaluate_in_f64(case.model, inputs)
    imported, given = translate(case, inputs)
    network = imported.network
    Path("model.mlir").write_text(network.text)
    flags = ["--weights", write_weights_of(network, Path("weights.safetensors"))] if network.weights else []
    for index, port in enumerate(network.inputs):
        stored = np.float32 if port.dtype.is_float8 else port.dtype.numpy
        np.save(f"{index}.npy", as_array(given[port.name]).astype(stored))
        flags += ["--input", f"{port.name}={index}.npy"]
    found = driver.outputs_of("run", "model.mlir", "--device", "sim", "--precision", "strict", *flags)
    typed = {port.name: found[port.name].astype(port.dtype.long_name) for port in network.outputs}
    # Integers of 4 bits come back one to a byte.
    for port in case.model.graph.output:
        if (code := port.type.tensor_type.elem_type) in FOUR_BITS:
            assert (typed[port.name].astype(numpy_type(code)).astype(int) == typed[port.name]).all()
            typed[port.name] = typed[port.name].astype(numpy_type(code))
    outputs = Calling.of(imported).results(typed, {})
    if GENERATOR in network.weights:  # Another generator gives other numbers.
        assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in map(as_array, expected)]
        return
    Runner.assert_similar_outputs([as_array(tensor) for tensor in expected], outputs, case.rtol, case.atol)


def fault_in(case):
    try:
        for inputs, expected in case.data_sets:
            check(case, inputs, expected)
    except UnsupportedError:
        pass
    except AssertionError as error:
        return f"failed: {error}"
    return None


@pytest.mark.parametrize("shard", range(SHARDS))
def test_no_case_gives_a_wrong_answer(shard):
    wrong = {c.name: fault for c in list(cases().values())[shard::SHARDS] if (fault := fault_in(c))}
    assert not wrong, "\n".join(f"{name}: {message}" for name, message in wrong.items())


def op_of(case):
    """The op that a case tests, also where the model is that op's expansion."""
    nodes = cases().get(case.name.partition("_expanded")[0], case).model.graph.node
    return nodes[-1].op_type if nodes[-1].domain == "" else None


@functools.cache
def reasons():
    """Why each case is refused, or None."""

    def reason(case):
        try:
            translate(case, case.data_sets[0][0])
        except UnsupportedError as error:
            op, _, text = error.ops[0]
            return f"{op}: {text}"
        return None

    return {name: reason(case) for name, case in cases().items()}


def refusals():
    supported, names = set(supported_ops()), defaultdict(list)
    for name, reason in reasons().items():
        if reason and op_of(cases()[name]) in supported:
            names[reason].append(name.removeprefix("test_"))
    indent = {"initial_indent": "    ", "subsequent_indent": "    "}
    entries = [f"{r}\n{textwrap.fill(' '.join(names[r]), 110, **indent)}\n" for r in sorted(names)]
    return "".join(["# The refused node tests of supported ops. Written by test_onnx_nodes.py.\n", *entries])


def test_enough_cases_are_taken_and_the_refused_ones_are_listed():
    taken = [name for name, reason in reasons().items() if reason is None]
    assert len([name for name in taken if "_expanded" not in name]) >= FEWEST_PASSES
    assert set(supported_ops()) - {op_of(cases()[name]) for name in taken} == TESTED_ELSEWHERE
    assert REFUSALS.read_text() == refusals(), f"run {Path(__file__).name} as a script"


if __name__ == "__main__":
    REFUSALS.write_text(refusals())
    print(f"{list(reasons().values()).count(None)} of {len(reasons())} cases are taken")
