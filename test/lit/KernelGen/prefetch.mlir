// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks | FileCheck %s --implicit-check-not='tile.prefetch %'

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#plain = #tile.gemm<rows = 64, columns = 32, depth = 8, stages = 2, consumers = 1, drain = direct>
#staged = #tile.gemm<rows = 64, columns = 32, depth = 8, stages = 2, consumers = 1, drain = staged>
!w = tensor<32x32xf32>
!bias = tensor<32xf32>
!large = tensor<65536x32xf32>
!small = tensor<32768x32xf32>

// A residual of 8 MiB comes into L2 during the main loop. The bias does not.
// CHECK-LABEL: tile.func @large
// CHECK: tile.prefetch %arg2[
// CHECK: tile.wgmma %
tile.kernel @large schedule(#staged) invariant [1] {
^bb0(%x: !large, %w: !w, %residual: !large, %bias: !bias):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!large, !w) -> !large
  %1 = net.add %0, %residual : (!large, !large) -> !large
  %2 = net.add %1, %bias : (!large, !bias) -> !large
  net.yield %2 : !large
}

// CHECK-LABEL: tile.func @small
tile.kernel @small schedule(#staged) invariant [1] {
^bb0(%x: !small, %w: !w, %residual: !small):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!small, !w) -> !small
  %1 = net.add %0, %residual : (!small, !small) -> !small
  net.yield %1 : !small
}

// Where registers are free, the residual itself is loaded before the main loop.
// CHECK-LABEL: tile.func @held
// CHECK: tile.load %arg2[
// CHECK: tile.wgmma %
// CHECK-NOT: tile.load %arg2[
tile.kernel @held schedule(#plain) invariant [1] {
^bb0(%x: !large, %w: !w, %residual: !large):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!large, !w) -> !large
  %1 = net.add %0, %residual : (!large, !large) -> !large
  net.yield %1 : !large
}
