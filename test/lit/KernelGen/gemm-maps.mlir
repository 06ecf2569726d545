// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks --mlir-print-local-scope | FileCheck %s

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#direct = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>
#bulk = #tile.gemm<rows = 64, columns = 16, depth = 32, stages = 2, consumers = 1, drain = bulk>

// The extents end ragged tiles. Each warp stores its own 16 rows.
// CHECK-LABEL: tile.func @tiled "tensor" blocks 6
// CHECK-SAME: <argument = 2, offset = 0, extents = [48, 100], strides = [1, 48], box = [16, 16]>
// CHECK-SAME: <argument = 1, offset = 0, extents = [72, 48], strides = [1, 72], box = [32, 16]>
// CHECK-SAME: <argument = 0, offset = 0, extents = [72, 100], strides = [1, 72], box = [32, 64]>]
tile.kernel @tiled schedule(#bulk) invariant [] {
^bb0(%x: tensor<100x72xf16>, %w: tensor<48x72xf16>):
  %0 = net.contract %x by #lhs, %w by #rhs over [72]
      : (tensor<100x72xf16>, tensor<48x72xf16>) -> tensor<100x48xf16>
  net.yield %0 : tensor<100x48xf16>
}

// A batch is one more dimension. 16-bit weights may have their columns last.
// CHECK-LABEL: tile.func @batched
// CHECK-SAME: <argument = 1, offset = 0, extents = [16, 32, 3], strides = [1, 16, 512], box = [16, 16, 1]>
// CHECK-SAME: <argument = 0, offset = 0, extents = [32, 64, 3], strides = [1, 32, 2048], box = [16, 64, 1]>]
// CHECK: tile.wgmma {{.*}} swizzle 32 panel 0, {{.*}} swizzle 32 panel 512
tile.kernel @batched schedule(#direct) invariant [] {
^bb0(%x: tensor<3x64x32xbf16>, %w: tensor<3x32x16xbf16>):
  %0 = net.contract %x by affine_map<(b, m, n, k) -> (b, m, k)>, %w by affine_map<(b, m, n, k) -> (b, k, n)>
      over [32] : (tensor<3x64x32xbf16>, tensor<3x32x16xbf16>) -> tensor<3x64x16xbf16>
  net.yield %0 : tensor<3x64x16xbf16>
}

// The map ends where the sum does, so the rest of a row is never read.
// CHECK-LABEL: tile.func @window_of_a_matrix
// CHECK-SAME: <argument = 0, offset = 88, extents = [24, 64], strides = [1, 40], box = [16, 64], tf32 = true>
tile.kernel @window_of_a_matrix schedule(#direct) invariant [] {
^bb0(%x: tensor<70x40xf32>, %w: tensor<16x24xf32>):
  %0 = net.contract %x by affine_map<(m, n, k) -> (m + 2, k + 8)>, %w by #rhs over [24]
      : (tensor<70x40xf32>, tensor<16x24xf32>) -> tensor<64x16xf32>
  net.yield %0 : tensor<64x16xf32>
}

// Across: 12 windows from -2, with dilation. Down: 5 windows from -1, in twos.
// CHECK-LABEL: tile.func @im2col
// CHECK-SAME: <argument = 1, offset = 0, extents = [16, 8, 9], strides = [1, 144, 16], box = [16, 8, 1], tf32 = true>
// CHECK-SAME: <argument = 0, offset = 0, extents = [16, 12, 9, 2], strides = [1, 16, 192, 1728], box = [16, 64],
// CHECK-SAME: first = [-2, -1], last = [9, 7], steps = [1, 2], tf32 = true>]
// CHECK: tile.bulk_load map 1[{{.*}}] offsets[%{{[0-9]+}}, %{{[0-9]+}}]
tile.kernel @im2col schedule(#direct) invariant [] {
^bb0(%x: tensor<2x9x12x16xf32>, %w: tensor<8x3x3x16xf32>):
  %0 = net.contract %x by affine_map<(n, h, w, o, r, s, c) -> (n, 2 * h + r - 1, w + 2 * s - 2, c)>,
                    %w by affine_map<(n, h, w, o, r, s, c) -> (o, r, s, c)> over [3, 3, 16]
      : (tensor<2x9x12x16xf32>, tensor<8x3x3x16xf32>) -> tensor<2x5x12x8xf32>
  net.yield %0 : tensor<2x5x12x8xf32>
}
