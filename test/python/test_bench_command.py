"""`ferrule bench` times the replays whose results it reports."""

import json

import pytest

from harness import gpu, models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import assert_refused, ferrule, inspect, outputs_of, write
from locations import EXAMPLES


def test_needs_a_gpu():
    assert_refused("bench", EXAMPLES / "add_one.mlir", env=gpu.HIDDEN, saying=["no GPU|CUDA driver"])


@pytest.mark.gpu
def test_json_is_all_that_is_printed():
    files = write(models.network())
    report = json.loads(ferrule("bench", *files, "--json", "--check").stdout)
    assert report["device"]
    assert report["launches"] == len(inspect(files.model)["launches"])
    assert min(report["steady_us"], report["cold_us"]) > 0
    assert 0 < report["p50_us"] <= report["p99_us"]


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [[], ["--no-graph"]], ids=["graph", "no_graph"])
def test_timed_replays_give_the_right_result(flags):
    program = models.network()
    results = outputs_of("bench", *write(program), "--precision", "strict", *flags)
    assert_matches_twin(program, results, Accuracy.NETWORK)
