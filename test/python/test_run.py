"""`ferrule run`: devices, seeds, replays and `--check`."""

import re
from pathlib import Path

import numpy as np
import pytest

from cases import CASES
from cases.table import assemble
from harness import gpu, models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import assert_refused, attempt, ferrule, outputs_of, run, write
from harness.program import Program
from locations import EXAMPLES

ADD_ONE = EXAMPLES / "add_one.mlir"


def bits(results):
    return {name: array.tobytes() for name, array in results.items()}


def test_auto_takes_the_simulator_without_a_gpu():
    assert "sim" in ferrule("run", ADD_ONE, "--device", "auto", env=gpu.HIDDEN).stderr


@pytest.mark.gpu
def test_auto_takes_the_gpu():
    assert re.search("cuda|NVIDIA", ferrule("run", ADD_ONE, "--device", "auto").stderr)


def test_cuda_never_falls_back():
    assert_refused("run", ADD_ONE, "--device", "cuda", env=gpu.HIDDEN, saying=["no GPU|CUDA driver"])


def test_simulator_needs_no_ptxas():
    program = models.dense_layer()
    assert_matches_twin(program, run(program, "sim", env={"FERRULE_PTXAS": "absent"}))


def test_only_what_is_left_out_is_drawn_from_the_seed():
    files = write(models.dense_layer())
    for given in ([], files.inputs, files.weights):
        assert "drawn from seed" in ferrule("run", files.model, *given, "--device", "reference").stderr
    assert "drawn from seed" not in ferrule("run", *files, "--device", "reference").stderr


def test_seed_decides_the_drawn_values(device):
    model = write(models.negation(100)).model

    def drawn(runner, seed):
        return outputs_of("run", model, "--device", runner, "--seed", seed)["y"]

    np.testing.assert_array_equal(drawn(device, 1), drawn("reference", 1))
    assert not np.array_equal(drawn("reference", 1), drawn("reference", 2))


@pytest.mark.parametrize("name", ["block.unet", "graph.parallel_branches", "row.axes.long_columns"])
def test_same_bits_whatever_the_order_of_execution(name, device):
    program, _ = assemble(CASES[name])
    first = bits(run(program, device, "--seed", 1))
    for flags in (["--seed", 2], ["--no-graph"], ["--steps", 3]):
        assert bits(run(program, device, *flags)) == first, flags


def test_replays_leave_the_result_right(device):
    program = models.network()
    assert_matches_twin(program, run(program, device, "--steps", 4), Accuracy.NETWORK)


def test_unnamed_tensors_are_numbered():
    Path("model.mlir").write_text("""
        func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
          return %b, %a : tensor<f32>, tensor<f32>
        }""")
    np.save("a.npy", np.float32(1))
    np.save("b.npy", np.float32(2))
    inputs = ["--input", "input0=a.npy", "--input", "input1=b.npy"]
    assert outputs_of("run", "model.mlir", *inputs, "--device", "sim") == {"output0": 2, "output1": 1}


def test_names_and_paths_may_hold_an_equals_sign():
    Path("model.mlir").write_text("""
        func.func @main(%a: tensor<f32> {net.name = "a"}, %b: tensor<f32> {net.name = "a=b"})
            -> (tensor<f32>, tensor<f32>) {
          return %a, %b : tensor<f32>, tensor<f32>
        }""")
    np.save("x=1.npy", np.float32(1))
    np.save("x=2.npy", np.float32(2))
    inputs = ["--input", "a=b=x=2.npy", "--input", "a=x=1.npy"]
    assert outputs_of("run", "model.mlir", *inputs, "--device", "sim") == {"output0": 1, "output1": 2}


def cancelling_program():
    """In f32, the sum is within rounding of the reference, and the difference is 0 where x should be."""
    p = Program()
    x, large = p.input(64, within=(0.5, 1)), p.input(of=[1e8])
    return p.output(lost=p.tanh((x + large) - large), kept=p.neg(x))


def test_check_prints_each_outputs_error(device):
    p = Program()
    x = p.input(5, 9)
    p.output(shares=p.softmax(x, axes=[1]), activations=p.mish(x))
    report = ferrule("run", *write(p), "--device", device, "--check").stdout
    assert re.search(r"shares.*\d", report)
    assert re.search(r"activations.*\d", report)


def test_check_names_the_first_op_that_diverges(device):
    program = cancelling_program()
    line = next(number for number, text in enumerate(program.text.splitlines(), 1) if "net.sub" in text)
    process = attempt("run", *write(program), "--device", device, "--check")
    assert process.returncode == 1
    for fact in ("first op that diverges", "net.sub", f"model.mlir:{line}"):
        assert fact in process.stderr


def test_tolerance_replaces_the_bound():
    command = ["run", *write(cancelling_program()), "--device", "sim", "--check", "--tolerance"]
    assert attempt(*command, 2).returncode == 0
    assert attempt(*command, 0.5).returncode == 1


@pytest.mark.parametrize(
    ("flags", "facts"),
    [
        (["--input", "smaple=sample.npy"], ["smaple"]),
        (["--input", "sample.npy"], [r"sample\.npy"]),
        (["--input", "sample=sample.npy"] * 2, ["sample"]),
        (["--device", "abacus"], ["abacus"]),
        (["--precision", "roughly"], ["roughly"]),
        (["--steps", "0"], ["steps"]),
        (["--seed", "many"], ["seed"]),
        (["--frobnicate"], ["frobnicate"]),
        (["--output", "sample.npy/outputs"], [r"sample\.npy"]),
    ],
    ids=" ".join,
)
def test_bad_flags(flags, facts):
    assert_refused("run", write(models.negation(4)).model, *flags, env=gpu.HIDDEN, saying=facts)


def test_unknown_command():
    assert_refused("sprint", ADD_ONE, saying=["sprint"])


def test_no_model():
    assert_refused("run", saying=["(?i)model|positional"])
