// RUN: ferrule compile %s --random-weights --target sm_90a --emit=tile -o - \
// RUN:   | FileCheck %s

!images = tensor<32x56x56x256xf16>
!filters = tensor<256x16x3x3xf16>

// Copying a group's channels again for each tap would be bound by the L2 cache.
// CHECK: #tile.gemm<{{.*}}, slide = true>
func.func @grouped(%x: !images) -> !images {
  %w = net.weight "w" : !filters
  %0 = net.conv %x, %w padding [1, 1] groups 16 channels_last : (!images, !filters) -> !images
  return %0 : !images
}
