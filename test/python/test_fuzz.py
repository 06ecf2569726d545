"""`ferrule fuzz`: a fixed set of random programs, and what the command leaves behind."""

import json
from pathlib import Path

import pytest

from harness import gpu, models
from harness.driver import assert_refused, ferrule, write


def fuzz(*arguments):
    return json.loads(ferrule("fuzz", *arguments, "--json").stdout)


def test_random_programs(device):
    report = fuzz("--device", device, "--count", 300)
    assert (report["programs"], report["failures"], report["missing"]) == (300, 0, [])
    assert report["exact"] > report["elements"] / 2
    assert report["loose"] < report["elements"] / 20
    assert not list(Path().glob("*.mlir"))


def test_audits_a_given_model(device):
    report = fuzz(write(models.network()).model, "--device", device)
    assert (report["programs"], report["failures"]) == (1, 0)
    assert report["launches"] > 2


BATCH_NORM_AND_GRADIENT = """
!x = tensor<2x3x5xbf16>
!w = tensor<4x3x1xbf16>
!y = tensor<2x4x5xbf16>
!c = tensor<4xbf16>
func.func @main(%x: !x) -> (!y, !x) {
  %w = net.weight "w" : !w
  %c = net.weight "c" : !c
  %variance = net.exp %c : !c
  %0 = net.conv %x, %w : (!x, !w) -> !y
  %1 = net.batch_norm %0 mean %c variance %variance : (!y, !c, !c) -> !y
  %slope = net.gradient %1 wrt %x : (!y, !x) -> !x
  return %1, %slope : !y, !x
}
"""


def test_allows_for_a_folded_batch_norm_beside_a_gradient():
    Path("model.mlir").write_text(BATCH_NORM_AND_GRADIENT)
    assert fuzz("model.mlir", "--device", "sim")["failures"] == 0


@pytest.mark.gpu
def test_a_failure_leaves_a_file_that_repeats_it():
    broken = {"FERRULE_PTXAS": "absent"}
    assert_refused("fuzz", "--seed", 5, "--count", 1, env=broken, saying=[r"fuzz-5\.mlir", r"func\.func"])
    command = Path("fuzz-5.mlir").read_text().splitlines()[0].removeprefix("// ferrule ").split()
    assert_refused(*command, env=broken, saying=["ptxas"])
    assert "1 of 1 programs passed" in ferrule(*command).stdout


def test_bad_flags():
    assert_refused("fuzz", "--device", "reference", saying=["--device"])
    assert_refused("fuzz", "--device", "cuda", env=gpu.HIDDEN, saying=["no GPU"])
    assert_refused("fuzz", "--count", 0, saying=["--count"])


@pytest.mark.parametrize("seed", [1, 4])
def test_the_bounds_of_statistics_allow_for_elements_that_round_alike(seed):
    Path("model.mlir").write_text("""
        func.func @main() -> tensor<1x64x1x3xf32> {
          %one = net.constant dense<1.0> : tensor<1x8x8x11xf16>
          %w = net.weight "w" : tensor<256x8x1x1xf16>
          %y = net.conv %one, %w : (tensor<1x8x8x11xf16>, tensor<256x8x1x1xf16>) -> tensor<1x256x8x11xf16>
          %rows = net.reshape %y : (tensor<1x256x8x11xf16>) -> tensor<1x64x352xf16>
          %s = net.norm_statistics %rows axes [2] : (tensor<1x64x352xf16>) -> tensor<1x64x1x3xf32>
          return %s : tensor<1x64x1x3xf32>
        }""")
    assert fuzz("model.mlir", "--device", "sim", "--seed", seed)["failures"] == 0
