"""Kernels that are written by hand in block-level ops."""

import re
from pathlib import Path

import pytest

from harness.driver import assert_refused, ferrule
from locations import EXAMPLES

EXAMPLE = EXAMPLES / "handwritten_kernel.mlir"

# Reduces each column of x, in two halves that change their layout on the way.
COLUMNS = """
func.func @main(%x: tensor<256x16xf32>) -> tensor<1x16xf32> {
  %y = net.fusion %x schedule(#tile.handwritten<@columns>) : (tensor<256x16xf32>) -> tensor<1x16xf32> {
  ^bb0(%in: tensor<256x16xf32>):
    %0 = net.reduce KIND %in axes [0] keep_dims : (tensor<256x16xf32>) -> tensor<1x16xf32>
    net.yield %0 : tensor<1x16xf32>
  }
  return %y : tensor<1x16xf32>
}

#layout = #tile.mma_layout<warpgroups = 2>
!half = !tile.registers<128x16xf32, #layout>
!totals = !tile.registers<1x16xf32, #layout>
#by_rows = affine_map<(thread, slot) -> (thread floordiv 2, thread mod 2 * 8 + slot)>
!loaded = !tile.registers<128x16xf32, #tile.spread<threads = 256, registers = 8, map = #by_rows>>
!staging = !tile.shared<1x128x16xf32, #tile.linear<map = affine_map<(m, i, j) -> (i * 20 + j)>>>

tile.func @columns "handwritten" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: tensor<256x16xf32>, %y: tensor<1x16xf32>):
  %zero = arith.constant 0 : i32
  %height = arith.constant 128 : i32
  %end = arith.constant 256 : i32
  %staging = tile.block.alloc : !staging
  %start = tile.block.map : () -> !totals {
  ^bb0(%i: i32, %j: i32):
    %neutral = arith.constant NEUTRAL : f32
    tile.yield %neutral : f32
  }
  %all = scf.for %row = %zero to %end step %height iter_args(%so_far = %start) -> !totals : i32 {
    %use = arith.divui %row, %height : i32
    %loaded = tile.block.load %x[%row, %zero] : tensor<256x16xf32> -> !loaded
    %half = tile.block.convert %loaded via %staging[%use] : !loaded, !staging -> !half
    %part = tile.block.reduce KIND %half along 0 : !half -> !totals
    %next = tile.block.map %so_far, %part : (!totals, !totals) -> !totals {
    ^bb0(%i: i32, %j: i32, %a: f32, %b: f32):
      %0 = COMBINE %a, %b : f32
      tile.yield %0 : f32
    }
    scf.yield %next : !totals
  }
  tile.block.store %all to %y[%zero, %zero] : !totals -> tensor<1x16xf32>
}
"""


def changed_example(old, new):
    text = EXAMPLE.read_text()
    assert old in text
    Path("changed.mlir").write_text(text.replace(old, new))
    return "changed.mlir"


@pytest.mark.parametrize("target", ["sm_90a", "sm_90", "sm_80"])
def test_the_example_runs_on_each_target(target, device):
    ferrule("run", EXAMPLE, "--device", device, "--target", target, "--check")


def test_an_artifact_of_the_example_passes_its_check(device):
    ferrule("compile", EXAMPLE, "--random-weights", "-o", "example.ferrule")
    ferrule("run", "example.ferrule", "--device", device, "--check")


def test_the_check_finds_a_wrong_kernel():
    model = changed_example("arith.addf %p, %q", "arith.subf %p, %q")
    assert_refused("run", model, "--device", "sim", "--check", saying=["differs from the reference"])


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        ("handwritten<@classify>", "handwritten<@other>", "no block-level tile.func of that name"),
        ("%y: tensor<200x64xf16>):", "%y: tensor<200x64xf16>, %z: tensor<1xf16>):", "operands, and then its"),
        ("threads 256", "threads 128", "needs a block of 256 threads"),
        ("to %steps step %one : i32 {", "to %steps step %block : i32 {", "needs a constant step"),
    ],
)
def test_mistakes_are_named(old, new, saying):
    assert_refused("run", changed_example(old, new), "--device", "sim", saying=[saying])


@pytest.mark.parametrize(
    ("kind", "neutral", "combine"),
    [
        ("sum", "0.0", "arith.addf"),
        ("max", "0xFF800000", "arith.maximumf"),
        ("min", "0x7F800000", "arith.minimumf"),
    ],
)
def test_a_loop_converts_and_reduces_along_columns(kind, neutral, combine, device):
    words = {"KIND": kind, "NEUTRAL": neutral, "COMBINE": combine}
    Path("columns.mlir").write_text(re.sub("|".join(words), lambda word: words[word[0]], COLUMNS))
    ferrule("run", "columns.mlir", "--device", device, "--precision", "strict", "--check")
