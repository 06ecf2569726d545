"""`--tune` times schedules on the GPU, and later compiles use the winners."""

import json
import subprocess
import time
from pathlib import Path

import pytest

from harness import cache, gpu
from harness.accuracy import Accuracy, assert_matches_twin
from harness.cache import compile_counting
from harness.driver import assert_refused, ferrule, outputs_of, write
from harness.program import Program
from locations import FERRULE

BRIEFLY = ["--tune", "--tune-seconds", 2]


def convs(*filters):
    p = Program()
    x = p.input(4, 32, 14, 14)
    for count in filters:
        x = p.relu(p.conv(x, p.weight(count, x.shape[1], 3, 3), p.weight(count), padding=[1, 1]))
    return p.output(y=x)


def assert_artifact_is_right(program):
    results = outputs_of("run", "model.ferrule", *write(program).inputs, "--device", "cuda")
    assert_matches_twin(program, results, Accuracy.NETWORK, "tf32")


@pytest.mark.parametrize(
    "command", [["compile", "-o", "model.ferrule"], ["run"], ["bench"]], ids=lambda c: c[0]
)
def test_needs_a_gpu(command):
    files = write(convs(64))
    assert_refused(
        *command, files.model, *files.weights, "--tune", env=gpu.HIDDEN, saying=["GPU|CUDA driver"]
    )
    assert not Path("model.ferrule").exists()
    assert cache.entries("tuning") == []


@pytest.mark.parametrize("seconds", ["soon", "-1"])
def test_bad_budget(seconds):
    assert_refused("run", *write(convs(64)), "--tune", f"--tune-seconds={seconds}", saying=["--tune-seconds"])


@pytest.mark.gpu
def test_winners_are_kept_until_cleared():
    program = convs(64)
    tuned = compile_counting(program, *BRIEFLY)
    assert_artifact_is_right(program)
    tunings = {entry: entry.read_bytes() for entry in cache.entries("tuning")}
    assert cache.info()["tunings"] == len(tunings) > 0

    for flags in ([], BRIEFLY):
        again = compile_counting(program, *flags)
        assert (again.compiled, again.artifact) == (0, tuned.artifact)
    assert {entry: entry.read_bytes() for entry in cache.entries("tuning")} == tunings

    ferrule("cache", "clear")
    assert cache.entries("tuning") == []


@pytest.mark.gpu
def test_ferrule_opt_reproduces_a_tuned_compile():
    model = write(convs(64)).model
    tuned = ferrule("compile", model, *BRIEFLY, "--target=sm_90", "--emit=plan").stdout
    command = [FERRULE.with_name("ferrule-opt"), model, "--ferrule-lower=to=plan target=sm_90"]
    assert subprocess.check_output(command, text=True).strip() == tuned.strip()


@pytest.mark.gpu
def test_shows_progress_and_keeps_to_its_budget():
    program = convs(40, 48, 56, 64, 72, 80, 88, 96)
    files = write(program)

    def timed(*flags):
        start = time.monotonic()
        process = ferrule("compile", files.model, *files.weights, "-o", "model.ferrule", *flags)
        return process, time.monotonic() - start

    (plain, plain_seconds), (tuned, tuned_seconds) = timed(), timed(*BRIEFLY)
    assert (plain.stderr, tuned.stdout) == ("", "")
    assert tuned.stderr
    assert tuned_seconds < plain_seconds + 2 + 6  # with time to start CUDA, and to finish what has begun
    assert_artifact_is_right(program)


@pytest.mark.gpu
def test_run_tunes_each_new_layer():
    counts = [0]
    for program in (convs(64), convs(24)):
        results = outputs_of("run", *write(program), "--device", "cuda", *BRIEFLY)
        assert_matches_twin(program, results, precision="tf32")
        counts.append(cache.info()["tunings"])
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.gpu
def test_bench_still_prints_only_json():
    report = json.loads(ferrule("bench", *write(convs(64)), *BRIEFLY, "--json", "--check").stdout)
    assert report["steady_us"] > 0
    assert cache.info()["tunings"] > 0


@pytest.mark.gpu
def test_damaged_tuning_is_ignored():
    program = convs(64)
    untuned = compile_counting(program)
    compile_counting(program, *BRIEFLY)
    assert cache.entries("tuning")
    for entry in cache.entries("tuning"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert compile_counting(program).artifact == untuned.artifact
