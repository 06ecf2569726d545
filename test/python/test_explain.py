"""`--explain` and `m.explain()`."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

import ferrule as package
from harness.driver import assert_refused, ferrule
from locations import EXAMPLES, HOME

CONV = EXAMPLES / "conv_bn_relu.mlir"
BLOCK = EXAMPLES / "conv1d_block.mlir"


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 3)
        self.body = nn.Conv2d(32, 32, 3)
        self.norm = nn.GroupNorm(4, 32)

    def forward(self, x):
        return self.norm(self.body(self.stem(x).relu()))


def says(text, layer, topic, pattern):
    return re.search(rf"^[^:\n]*\b{layer}\b[^:\n]*: {topic}: .*{pattern}", text, re.MULTILINE)


@pytest.fixture(scope="module")
def layers():
    return package.compile(Layers().eval(), (torch.randn(2, 3, 20, 20),), device="sim", target="sm_90a")


@pytest.mark.parametrize(
    ("layer", "topic", "pattern"),
    [
        ("stem", "family", r"M = 648, N = 32, K = 27 goes to tensor alone \(stream: M is above 64"),
        ("stem", "layout", "threads gather the first operand, since"),
        ("body", "layout", "the first operand is repacked with K contiguous, by the kernel that makes it"),
        ("body", "layout", "the second operand is repacked with K contiguous, at load"),
        ("norm", "fusion", "normalize is not fused with the contraction before it, since"),
        (
            "body",
            "schedule",
            r"one tensor kernel runs contract, add with #tile.gemm<.*estimated at [\d.]+ us",
        ),
    ],
)
def test_a_model_is_explained_by_its_layers_names(layers, layer, topic, pattern):
    text = layers.explain()
    assert says(text, layer, topic, pattern), text


def test_every_launch_has_its_schedule(layers):
    assert layers.explain().count(": schedule: ") == len(layers.info()["launches"])


def test_a_loaded_model_is_explained_alike(layers):
    layers.save("layers.ferrule")
    assert package.load("layers.ferrule", device="sim").explain() == layers.explain()


def test_competing_families_are_listed_with_their_times():
    text = ferrule("compile", BLOCK, "--explain").stdout
    [line] = [line for line in text.splitlines() if ": family: " in line]
    assert re.match(r"conv1d_block.mlir:\d+: family: .* goes to stream with the row op at", line)
    assert "tensor and then the row op at" in line
    times = [float(time) for time in re.findall(r"([\d.]+) us", line)]
    assert times == sorted(times)


def test_an_op_that_would_be_computed_too_often_says_so():
    Path("model.mlir").write_text("""
      !x = tensor<1x8x512x512xf32>
      !w = tensor<8x1x3x3xf32>
      func.func @main(%x: !x, %w: !w) -> !x {
        %0 = net.tanh %x : !x loc("squash")
        %1 = net.conv %0, %w padding [1, 1] groups 8 : (!x, !w) -> !x loc("blur")
        return %1 : !x
      }""")
    text = ferrule("compile", "model.mlir", "--explain").stdout
    assert says(
        text, "squash", "fusion", "tanh is not fused with its readers, since computing its elements again"
    )


@pytest.mark.parametrize(
    "flags", [["--tf32", "none"], ["--no-fusion"], ["--precision", "f16"], ["--target", "sm_80"]]
)
def test_an_artifact_is_explained_with_the_flags_that_made_it(flags):
    made = ferrule("compile", CONV, *flags, "--random-weights", "--explain", "-o", "conv.ferrule")
    again = ferrule("compile", "conv.ferrule", "--explain")
    assert again.stdout == made.stdout != ferrule("compile", CONV, "--explain").stdout
    assert "warning" not in again.stderr


def test_json_stays_alone_on_standard_output():
    process = ferrule("inspect", BLOCK, "--json", "--explain")
    assert json.loads(process.stdout)["launches"]
    assert ": schedule: " in process.stderr


def test_a_stripped_artifact_cannot_be_explained():
    ferrule("compile", EXAMPLES / "add_one.mlir", "--strip", "-o", "bare.ferrule")
    assert_refused("compile", "bare.ferrule", "--explain", saying=["--explain needs the IR"])


def test_the_decisions_are_remarks_of_mlir():
    command = [HOME / "bin" / "ferrule-opt", BLOCK, "--ferrule-lower=to=tile", "--remarks-filter=family"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(r"remark: .*goes to stream", printed)
    assert "#tile.stream" not in printed
