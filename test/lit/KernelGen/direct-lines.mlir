// RUN: ferrule-opt %s --tile-generate | FileCheck %s --implicit-check-not='tile.load %arg0'

!x = tensor<2x18x18xf32>
!w = tensor<2x3x3xf32>
!y = tensor<2x16x16xf32>

// Four windows of 3 by 3, one below the other, cover 6 by 3 elements.
// CHECK-LABEL: tile.func @lines "generic" blocks 4 threads 32
// CHECK-COUNT-18: tile.load %arg0
tile.kernel @lines schedule(#tile.direct<threads = 32, channels = 1, positions = 1, lines = 4>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by affine_map<(c, y, x, k, s, t) -> (c, y + s, x + t)>,
      %w by affine_map<(c, y, x, k, s, t) -> (c, s, t)> over [1, 3, 3] : (!x, !w) -> !y
  net.yield %0 : !y
}
