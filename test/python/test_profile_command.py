"""`ferrule profile` accounts for every launch."""

import json
from collections import Counter
from pathlib import Path

import pytest

from harness import gpu, models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import assert_refused, ferrule, inspect, outputs_of, write
from harness.program import Program
from locations import EXAMPLES


def looping():
    p = Program()
    first, second = p.weight(64, 32), p.weight(32, 64)
    return p.output(y=p.loop(7, lambda _, x: p.tanh(p.linear(p.linear(x, first), second)), p.input(4, 32)))


def test_needs_a_gpu():
    assert_refused("profile", EXAMPLES / "add_one.mlir", env=gpu.HIDDEN, saying=["no GPU|CUDA driver"])


@pytest.mark.gpu
def test_missing_cupti_is_named():
    missing = {"FERRULE_CUPTI": "missing.so"}
    assert_refused("profile", EXAMPLES / "add_one.mlir", env=missing, saying=["FERRULE_CUPTI", "missing.so"])


@pytest.mark.gpu
def test_json_has_a_row_for_each_launch():
    files = write(looping())
    plan = inspect(files.model)
    report = json.loads(ferrule("profile", *files, "--json", "--check", "--steps", 4).stdout)
    assert report["device"]
    assert report["steps"] == 4
    assert report["step_us"] > 0

    rows = report["kernels"]
    assert [row["us"] for row in rows] == sorted((row["us"] for row in rows), reverse=True)
    assert {row["launch"]: (row["kernel"], row["label"], row["calls"]) for row in rows} == {
        index: (launch["kernel"], launch["label"], launch["passes"])
        for index, launch in enumerate(plan["launches"])
    }
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert sum(row["flops"] for row in rows) == 7 * 2 * (2 * 4 * 32 * 64)
    for row in rows:
        assert row["bytes"] > 0
        assert 0 < row["bandwidth_share"] < 1
        assert 0 <= row["arithmetic_share"] < 1

    memory = report["memory"]
    assert memory.pop("total_bytes") == sum(memory.values())
    assert memory["weight_bytes"] == plan["resident_bytes"]
    assert memory["prepared_bytes"] == plan["prepared_bytes"]
    assert memory["workspace_bytes"] >= plan["workspace_bytes"]
    assert memory["port_bytes"] == 2 * 4 * 32 * 4


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [[], ["--no-graph"]], ids=["graph", "no_graph"])
def test_trace_has_every_launch_of_the_steps_that_count(flags):
    files = write(looping())
    ferrule("profile", *files, "--warmup", 2, "--steps", 3, "--trace", "trace.json", *flags)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert Counter((event["args"]["step"], event["args"]["launch"], event["name"]) for event in events) == {
        (step, index, launch["kernel"]): launch["passes"]
        for step in range(3)
        for index, launch in enumerate(inspect(files.model)["launches"])
    }
    for event in events:
        assert event["ph"] == "X"
        assert {"pid", "tid"} <= event.keys()
        assert event["ts"] >= 0
        assert event["dur"] > 0


@pytest.mark.gpu
def test_table_lists_the_top_kernels():
    text = ferrule("profile", *write(models.network()), "--top", 2).stdout
    assert text.count("model.mlir:") == 2
    assert "memory in MB" in text


@pytest.mark.gpu
def test_profiled_steps_give_the_right_result():
    program = looping()
    results = outputs_of("profile", *write(program), "--precision", "strict")
    assert_matches_twin(program, results, Accuracy.NETWORK)
