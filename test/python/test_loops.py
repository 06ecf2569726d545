"""What a loop costs to compile and to run. `cases/loops.py` checks what it computes."""

import json
import resource
from pathlib import Path

import pytest

from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import assert_refused, compile_artifact, ferrule, inspect, outputs_of, run, write
from harness.program import Program


def sampler(count):
    """Two layers a pass, and a third that needs only the number of the pass."""
    p = Program()
    first, second, embed, times = p.weight(48, 16), p.weight(16, 48), p.weight(48, 8), p.weight(count, 8)

    def denoise(step, x):
        shift = p.mish(p.linear(p.gather(times, step, axis=0), embed))
        return p.tanh(x + p.linear(p.relu(p.linear(x, first) + shift), second) * 0.1)

    return p.output(y=p.loop(count, denoise, p.input(2, 16, name="x")))


def compile_cost(program):
    """The processor seconds of a compile with an empty cache, and the kernels that it compiles."""

    def seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    files = write(program)
    ferrule("cache", "clear")
    before = seconds()
    process = ferrule("compile", files.model, *files.weights, "-o", "model.ferrule", "--stats")
    return seconds() - before, json.loads(process.stdout)["kernels_compiled"]


def test_compiling_does_not_grow_with_the_count():
    few_seconds, few_kernels = compile_cost(sampler(200))
    seconds, kernels = compile_cost(sampler(5000))
    assert kernels == few_kernels
    assert seconds < 3 * few_seconds


@pytest.mark.parametrize("count", [3, 100])
def test_only_work_on_carried_values_repeats(count):
    plan = inspect(write(sampler(count)).model)
    assert [launch["passes"] for launch in plan["launches"] if launch["passes"] > 1] == [count, count]
    assert len(plan["launches"]) <= 4, "at most a copy in and a copy out"
    assert f"{count} passes" in ferrule("inspect", "model.mlir").stdout


def test_workspace_does_not_grow_with_the_count():
    few, many = (inspect(write(sampler(count)).model)["workspace_bytes"] for count in (2, 500))
    assert many == few


@pytest.mark.parametrize("flags", [[], ["--no-graph"]], ids=["graph", "no_graph"])
def test_each_replay_starts_afresh(device, flags):
    program = sampler(25)
    assert_matches_twin(program, run(program, device, "--steps", 3, *flags), Accuracy.NETWORK)


def test_artifact_keeps_its_loops(device):
    program = sampler(5)
    results = outputs_of("run", compile_artifact(program), "--input", "x=x.npy", "--device", device)
    assert_matches_twin(program, results, Accuracy.NETWORK)


def test_too_many_launches_are_refused():
    p = Program()
    p.output(y=p.loop(2, lambda _, x: p.loop(2, lambda _, y: p.neg(y), x), p.input(4)))
    Path("model.mlir").write_text(p.text.replace("count 2", "count 2000"))
    assert_refused("inspect", "model.mlir", saying=["at most 1048576 launches"])
