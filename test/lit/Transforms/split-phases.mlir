// RUN: ferrule-opt %s --net-generalize --net-fold-upsampling=min-terms=1 --net-split-phases | FileCheck %s

!x = tensor<2x8x6x6xf32>
!y = tensor<2x4x12x12xf32>

// All four phases read the same 2×2 inputs, on a grid that is one larger.
// CHECK-LABEL: @divisible(
// CHECK: net.contract {{.*}} over [8, 2, 2] : {{.*}} -> tensor<2x4x7x7x2x2xf32>
// CHECK-NOT: net.contract
// CHECK: net.slice {{.*}} start [0, 0, 1, 1]
func.func @divisible(%x: !x, %w: tensor<8x4x4x4xf32>) -> !y {
  %0 = net.conv %x, %w stride [2, 2] padding [1, 1] transposed : (!x, tensor<8x4x4x4xf32>) -> !y
  return %0 : !y
}

// The nine taps fall to four convolutions.
// CHECK-LABEL: @uneven(
// CHECK-DAG: over [8, 1, 1]
// CHECK-DAG: over [8, 1, 2]
// CHECK-DAG: over [8, 2, 1]
// CHECK-DAG: over [8, 2, 2]
func.func @uneven(%x: !x, %w: tensor<8x4x3x3xf32>) -> tensor<2x4x11x11xf32> {
  %0 = net.conv %x, %w stride [2, 2] padding [1, 1] transposed : (!x, tensor<8x4x3x3xf32>) -> tensor<2x4x11x11xf32>
  return %0 : tensor<2x4x11x11xf32>
}

// CHECK-LABEL: @upsampled(
// CHECK: net.contract %arg0 {{.*}} over [8, 2, 2]
func.func @upsampled(%x: !x) -> !y {
  %w = net.weight "w" : tensor<4x8x3x3xf32>
  %0 = net.remap %x by affine_map<(n, c, i, j) -> (n, c, i floordiv 2, j floordiv 2)> : (!x) -> tensor<2x8x12x12xf32>
  %1 = net.conv %0, %w padding [1, 1] : (tensor<2x8x12x12xf32>, tensor<4x8x3x3xf32>) -> !y
  return %1 : !y
}
