// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks | FileCheck %s --implicit-check-not='tile.wgmma %'

#images = affine_map<(n, x, f, t, c) -> (n, x + t - 1, c)>
#weights = affine_map<(n, x, f, t, c) -> (f, t, c)>
!x = tensor<2x64x8xf32>
!w = tensor<8x3x8xf32>

// One stage serves all three taps. The margins make 130 lines of 128 positions.
// CHECK-LABEL: tile.func @slide "tensor" blocks 3
// CHECK-COUNT-3: tile.wgmma %
tile.kernel @slide schedule(#tile.gemm<rows = 64, columns = 8, depth = 8, stages = 2, consumers = 1, drain = direct, slide = true>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #images, %w by #weights over [3, 8] : (!x, !w) -> !x
  net.yield %0 : !x
}

// CHECK-LABEL: tile.func @tap_by_tap "tensor" blocks 2
// CHECK: tile.wgmma %
tile.kernel @tap_by_tap schedule(#tile.gemm<rows = 64, columns = 8, depth = 8, stages = 2, consumers = 1, drain = direct>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #images, %w by #weights over [3, 8] : (!x, !w) -> !x
  net.yield %0 : !x
}
