"""Swaps, statistics and residuals are right under schedules that only large layers would choose."""

from pathlib import Path

import pytest

from harness.driver import ferrule

# The first product stores the moments that the second applies before its gate.
MODEL = """
!x = tensor<150x280xf16>
!v = tensor<96x280xf16>
!h = tensor<150x96xf16>
!m = tensor<150xPARTSx2xf32>
!s = tensor<150x1xf32>
!w = tensor<160x96xf16>
!g = tensor<150x160xf16>
!f = tensor<150x160xf32>
!y = tensor<150x80xf16>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @main(%x: !x, %residual: !h) -> (!h, !y) {
  %v = net.weight "v" : !v
  %w = net.weight "w" : !w
  %h, %m = net.fusion %x, %v, %residual schedule(#tile.gemm<MAKER>) : (!x, !v, !h) -> (!h, !m) {
  ^bb0(%a: !x, %b: !v, %c: !h):
    %0 = net.contract %a by #lhs, %b by #rhs over [280] : (!x, !v) -> !h
    %1 = net.add %0, %c : (!h, !h) -> !h
    %2 = net.moments %1 length LENGTH centered : (!h) -> !m
    net.yield %1, %2 : !h, !m
  }
  %y = net.fusion %h, %w, %m schedule(#tile.gemm<READER>) : (!h, !w, !m) -> !y {
  ^bb0(%a: !h, %b: !w, %c: !m):
    %scale, %mean = net.merge_moments %c epsilon 1.0e-5 : (!m) -> (!s, !s)
    %0 = net.contract %a by #lhs, %b by #rhs over [96] : (!h, !w) -> !g
    %1 = net.cast %0 : (!g) -> !f
    %2 = net.sub %1, %mean : (!f, !s) -> !f
    %3 = net.mul %2, %scale : (!f, !s) -> !f
    %4 = net.swap %3 distance 8 : !f
    %5 = net.tanh %3 : !f
    %6 = net.mul %5, %4 : (!f, !f) -> !f
    %7 = net.cast %6 : (!f) -> !g
    %8 = net.reshape %7 : (!g) -> tensor<150x10x16xf16>
    %9 = net.slice %8 start [0, 0, 0] : (tensor<150x10x16xf16>) -> tensor<150x10x8xf16>
    %10 = net.reshape %9 : (tensor<150x10x8xf16>) -> !y
    net.yield %10 : !y
  }
  return %h, %y : !h, !y
}
"""


def gemm(rows, columns, consumers, drain, more=""):
    tile = f"rows = {rows}, columns = {columns}, depth = 16, stages = 2"
    return f"{tile}, consumers = {consumers}, drain = {drain}{more}"


SCHEDULES = {
    "two_warpgroups": (96, gemm(128, 96, 2, "bulk"), gemm(128, 128, 2, "bulk")),
    "two_slabs_and_many_tiles": (
        16,
        gemm(128, 64, 1, "bulk", ", limit = 1"),
        gemm(128, 32, 1, "bulk", ", limit = 1"),
    ),
    "too_few_registers_to_preload": (
        32,
        gemm(128, 96, 1, "direct", ", resident = 2"),
        gemm(64, 48, 1, "direct"),
    ),
    "split_unevenly": (8, gemm(64, 32, 1, "direct", ", split = 4"), gemm(64, 64, 1, "bulk", ", split = 2")),
    "gathered": (
        24,
        gemm(64, 96, 1, "direct", ", producers = 1, split = 4, gather = true"),
        gemm(64, 16, 1, "direct", ", producers = 2, gather = true"),
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_agrees_with_the_reference(name, device):
    length, maker, reader = SCHEDULES[name]
    text = MODEL.replace("PARTS", str(96 // length)).replace("LENGTH", str(length))
    Path("model.mlir").write_text(text.replace("MAKER", maker).replace("READER", reader))
    ferrule("run", "model.mlir", "--check", "--seed", 1, "--device", device)
