"""`ferrule fuzz`: a fixed set of random programs, and what the command leaves behind."""

import json
from pathlib import Path

import pytest

from harness import gpu, models
from harness.driver import assert_refused, ferrule, write


@pytest.mark.parametrize("first_seed", [0, 200])
def test_random_programs(first_seed, device):
    report = json.loads(
        ferrule("fuzz", "--device", device, "--seed", first_seed, "--count", 200, "--json").stdout
    )
    assert (report["programs"], report["failures"]) == (200, 0)
    assert not [name for name in report["missing"] if name.startswith("tile.")]
    assert len(report["missing"]) <= 5
    assert report["exact"] > report["elements"] / 2
    assert report["loose"] < report["elements"] / 20
    assert not list(Path().glob("*.mlir"))


def test_audits_a_model_of_the_users(device):
    report = json.loads(ferrule("fuzz", write(models.network()).model, "--device", device, "--json").stdout)
    assert (report["programs"], report["failures"]) == (1, 0)
    assert report["launches"] > 2


@pytest.mark.gpu
def test_a_failure_leaves_a_file_that_repeats_it():
    broken = {"FERRULE_PTXAS": "absent"}
    assert_refused("fuzz", "--seed", 5, "--count", 1, env=broken, saying=[r"fuzz-5\.mlir", r"func\.func"])
    command = Path("fuzz-5.mlir").read_text().splitlines()[0].removeprefix("// ferrule ").split()
    assert_refused(*command, env=broken, saying=["ptxas"])
    assert "1 of 1 programs passed" in ferrule(*command).stdout


def test_needs_a_device():
    assert_refused("fuzz", "--device", "reference", saying=["--device"])
    assert_refused("fuzz", "--device", "cuda", env=gpu.HIDDEN, saying=["no GPU"])
    assert_refused("fuzz", "--count", 0, saying=["--count"])
