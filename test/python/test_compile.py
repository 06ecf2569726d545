"""`ferrule compile`, and the artifacts that it writes."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.damage import ARTIFACT_DAMAGE
from harness.driver import assert_refused, compile_artifact, ferrule, inspect, outputs_of, run, write
from harness.toolkit import find_ptxas

NO_PTXAS = {"FERRULE_PTXAS": "absent"}


def test_artifact_gives_the_bits_of_its_source(device):
    program = models.network()
    expected = run(program, device)["y"]
    artifact, files = compile_artifact(program), write(program)
    Path(files.model).unlink()
    Path("weights.safetensors").unlink()
    results = outputs_of("run", artifact, *files.inputs, "--device", device, "--check", env=NO_PTXAS)
    np.testing.assert_array_equal(results["y"], expected)
    assert_matches_twin(program, results, Accuracy.NETWORK)


def test_artifact_takes_new_weights(device):
    artifact, other = compile_artifact(models.network(seed=0)), models.network(seed=1)
    files = write(other)
    results = outputs_of("run", artifact, *files.inputs, *files.weights, "--device", device)
    assert_matches_twin(other, results, Accuracy.NETWORK)


def test_compiling_twice_gives_the_same_file(tmp_path, monkeypatch):
    first = compile_artifact(models.network()).read_bytes()
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "empty"))
    assert compile_artifact(models.network()).read_bytes() == first


def test_weights_are_drawn_only_on_request():
    command = ["compile", write(models.dense_layer()).model, "-o", "model.ferrule"]
    assert_refused(*command, saying=["--weights", "--random-weights"])
    ferrule(*command, "--random-weights")
    assert {weight["name"] for weight in inspect("model.ferrule")["weights"]} == {"fc.weight", "fc.bias"}


def test_stripped_artifact_cannot_be_simulated_or_checked():
    artifact = compile_artifact(models.dense_layer(), "--strip")
    assert_refused("run", artifact, "--device", "sim", saying=["--strip"])
    assert_refused("run", artifact, "--check", saying=["--strip"])


@pytest.mark.gpu
def test_stripped_artifact_runs_on_the_gpu():
    program = models.dense_layer()
    artifact = compile_artifact(program, "--strip")
    assert_matches_twin(program, outputs_of("run", artifact, *write(program).inputs, "--device", "cuda"))


@pytest.mark.parametrize(
    ("stage", "mark"),
    [
        ("net", "func.func"),
        ("fused", "net.fusion"),
        ("tile", "tile."),
        ("plan", "plan."),
        ("thread", "arith."),
        ("nvvm", "nvvm."),
        ("ptx", ".entry"),
    ],
)
def test_emit(stage, mark):
    assert mark in ferrule("compile", write(models.network()).model, "--emit", stage, "-o", "-").stdout


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_emitted_ptx_is_one_module(target):
    ferrule("compile", write(models.network()).model, "--target", target, "--emit", "ptx", "-o", "model.ptx")
    ptx = Path("model.ptx").read_text()
    assert ptx.count(".version") == 1 < ptx.count(".entry")
    subprocess.run([find_ptxas(), f"-arch={target}", "model.ptx"], check=True)


def test_stats_is_one_line_of_json():
    process = ferrule("compile", write(models.negation(4)).model, "-o", "model.ferrule", "--stats")
    (line,) = process.stdout.splitlines()
    stats = json.loads(line)
    assert (stats["kernels_compiled"], stats["cache_hits"]) == (1, 0)
    assert stats["seconds"] > 0


def test_missing_ptxas():
    assert_refused(
        "compile", write(models.negation(4)).model, "-o", "a.ferrule", env=NO_PTXAS, saying=["ptxas"]
    )


def test_output_that_cannot_be_written():
    assert_refused(
        "compile", write(models.negation(4)).model, "-o", "model.mlir/a.ferrule", saying=["a.ferrule"]
    )


def test_failed_compile_leaves_the_old_artifact_whole():
    artifact = compile_artifact(models.negation(4))
    before = artifact.read_bytes()
    model = write(models.negation(5)).model
    assert_refused("compile", model, "-o", artifact, env=NO_PTXAS, saying=["ptxas"])
    Path(model).write_text("func.func @main(")
    assert_refused("compile", model, "-o", artifact, saying=[model])
    assert artifact.read_bytes() == before
    assert list(Path().glob("*.ferrule*")) == [artifact]


@pytest.mark.parametrize("damage", ARTIFACT_DAMAGE)
def test_damaged_artifact(damage):
    artifact = compile_artifact(models.dense_layer())
    artifact.write_bytes(ARTIFACT_DAMAGE[damage](artifact.read_bytes()))
    facts = ["truncated"] if damage.startswith("cut") else []
    assert_refused("run", artifact, "--device", "sim", saying=[artifact.name, *facts])


def function(body, argument="tensor<3x37xf32>"):
    return f"!t = {argument}\nfunc.func @main(%x: !t) -> !t {{\n  {body}\n  return %y : !t\n}}\n"


BAD_MODELS = {
    "empty": ("", ["func.func"]),
    "not_text": ("\0\1\2", []),
    "nested_too_deeply": (function("%y = net.constant dense<" + "[" * 50000), ["nests"]),
    "unknown_op": (function("%y = net.frobnicate %x : !t"), [":3:", "frobnicate"]),
    "undefined_value": (function("%y = net.relu %z : !t"), [":3:"]),
    "foreign_op": (function("%y = arith.negf %x : !t"), [":3:", "arith.negf"]),
    "wrong_shapes": (function("%y = net.matmul %x, %x : (!t, !t) -> !t"), [":3:", "37"]),
    "dynamic_shape": (function("%y = net.relu %x : !t", "tensor<?xf32>"), ["static"]),
    "unsupported_type": (function("%y = net.relu %x : !t", "tensor<4xf64>"), ["f64"]),
    "two_models": (function("%y = net.relu %x : !t") + "func.func @other() { return }", ["one func.func"]),
}


@pytest.mark.parametrize("mistake", BAD_MODELS)
def test_bad_model(mistake):
    text, facts = BAD_MODELS[mistake]
    Path("bad.mlir").write_text(text)
    assert_refused("compile", "bad.mlir", "-o", "bad.ferrule", saying=[r"bad\.mlir", *facts])


@pytest.mark.parametrize("flags", [["--precision", "strict"], ["--no-fusion"]], ids=" ".join)
def test_artifact_refuses_flags_that_it_cannot_follow(flags):
    assert_refused("run", compile_artifact(models.negation(4)), *flags, saying=["already compiled"])


def test_never_overwrites_its_inputs():
    files = write(models.dense_layer())
    for victim in (files.model, "weights.safetensors"):
        before = Path(victim).read_bytes()
        assert_refused("compile", files.model, *files.weights, "-o", f"./{victim}", saying=["overwrite"])
        assert Path(victim).read_bytes() == before


def test_full_standard_output():
    full = ["sh", "-c", 'exec "$@" > /dev/full', "sh"]
    assert_refused("inspect", write(models.negation(4)).model, under=full, saying=["standard output"])
