// RUN: ferrule-opt %s --split-input-file --ferrule-lower=to=fused | FileCheck %s

// No tile size divides an image of 150 by 150, so some tiles have two sides.
// CHECK-LABEL: func.func @groups
// CHECK:       net.contract
// CHECK:       net.tile_moments {{.*}} columns 4 : (tensor<2x150x150x32xf16>) -> tensor<8x{{[0-9]+}}x2x3xf32>
// CHECK-NOT:   net.norm_statistics
// CHECK:       net.merge_tile_moments {{.*}} -> tensor<2x8x1x1x1x3xf32>
!x = tensor<2x150x150x32xf16>
!w = tensor<32x32x1x1xf16>
func.func @groups(%x: !x) -> !x {
  %w = net.weight "w" : !w
  %0 = net.conv %x, %w channels_last : (!x, !w) -> !x
  %1 = net.group_norm %0 groups 8 channels_last : (!x) -> !x
  return %1 : !x
}

// -----

// A batch norm's rows take in all images, so no tile needs two sides.
// CHECK-LABEL: func.func @batch
// CHECK:       net.tile_moments {{.*}} columns 1 : (tensor<1x2x150x150x32xf16>) -> tensor<32x{{[0-9]+}}x1x3xf32>
!x = tensor<2x150x150x32xf16>
!w = tensor<32x32x1x1xf16>
!s = tensor<1x1x1x32x3xf32>
func.func @batch(%x: !x) -> (!x, !s) {
  %w = net.weight "w" : !w
  %0 = net.conv %x, %w channels_last : (!x, !w) -> !x
  %1 = net.norm_statistics %0 axes [0, 1, 2] : (!x) -> !s
  return %0, %1 : !x, !s
}

// -----

// CHECK-LABEL: func.func @lines_of_an_image
// CHECK-NOT:   net.tile_moments
// CHECK:       net.norm_statistics
!x = tensor<2x150x150x32xf16>
!w = tensor<32x32x1x1xf16>
!s = tensor<1x150x1x1x3xf32>
func.func @lines_of_an_image(%x: !x) -> (!x, !s) {
  %w = net.weight "w" : !w
  %0 = net.conv %x, %w channels_last : (!x, !w) -> !x
  %1 = net.norm_statistics %0 axes [0, 2, 3] : (!x) -> !s
  return %0, %1 : !x, !s
}

// -----

// One small launch reads a small image as fast as it would merge its tiles.
// CHECK-LABEL: func.func @small
// CHECK-NOT:   net.tile_moments
// CHECK:       net.norm_statistics
!x = tensor<2x12x12x32xf16>
!w = tensor<32x32x1x1xf16>
!s = tensor<2x1x1x1x3xf32>
func.func @small(%x: !x) -> (!x, !s) {
  %w = net.weight "w" : !w
  %0 = net.conv %x, %w channels_last : (!x, !w) -> !x
  %1 = net.norm_statistics %0 axes [1, 2, 3] : (!x) -> !s
  return %0, %1 : !x, !s
}
