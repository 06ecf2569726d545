// RUN: ferrule-opt %s --net-generalize --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @conv(
// CHECK-DAG: %[[SUM:[a-z0-9]+]] = net.contract %arg0 by affine_map<(d0, d1, d2, d3, d4) -> (d0, d3, d2 * 2 + d4 * 3 - 1)>, %arg1 by affine_map<{{.*}} -> (d1, d3, d4)> over [4, 3]
// CHECK-DAG: %[[BIAS:[a-z0-9]+]] = net.reshape %arg2 : {{.*}} -> tensor<6x1xf32>
// CHECK: net.add %[[SUM]], %[[BIAS]]
// CHECK-NEXT: return
func.func @conv(%a: tensor<1x4x9xf32>, %b: tensor<6x4x3xf32>, %c: tensor<6xf32>) -> tensor<1x6x3xf32> {
  %0 = net.conv %a, %b, %c stride [2] padding [1] dilation [3] : (tensor<1x4x9xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x3xf32>
  return %0 : tensor<1x6x3xf32>
}

// CHECK-LABEL: @channels_last(
// CHECK-NEXT: net.contract %arg0 by {{.*}} -> (d0, d1 + d4, d3)>, %arg1 by {{.*}} -> (d2, d3, d4)> over [4, 3]
// CHECK-NEXT: return
func.func @channels_last(%a: tensor<1x8x4xf32>, %b: tensor<6x4x3xf32>) -> tensor<1x6x6xf32> {
  %0 = net.conv %a, %b channels_last : (tensor<1x8x4xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return %0 : tensor<1x6x6xf32>
}

// The group becomes a dimension of its own.
// CHECK-LABEL: @groups(
// CHECK: %[[SUM:[a-z0-9]+]] = net.contract %arg0 by {{.*}} -> (d0, d1 * 2 + d4, d3 + d5)>,
// CHECK-SAME: %arg1 by {{.*}} -> (d1 * 3 + d2, d4, d5)> over [2, 3] {{.*}} -> tensor<1x2x3x6xf32>
// CHECK-NEXT: net.reshape %[[SUM]]
// CHECK-NEXT: return
func.func @groups(%a: tensor<1x4x8xf32>, %b: tensor<6x2x3xf32>) -> tensor<1x6x6xf32> {
  %0 = net.conv %a, %b groups 2 : (tensor<1x4x8xf32>, tensor<6x2x3xf32>) -> tensor<1x6x6xf32>
  return %0 : tensor<1x6x6xf32>
}

// A tap between two inputs falls outside the added dimension, and reads zero.
// CHECK-LABEL: @transposed(
// CHECK: %[[X:[a-z0-9]+]] = net.reshape %arg0 : {{.*}} -> tensor<1x4x8x1xf32>
// CHECK: net.contract %[[X]] by {{.*}} -> (d0, d3, (d2 - d4) floordiv 2, (d2 - d4) mod 2)>,
// CHECK-SAME: %arg1 by {{.*}} -> (d3, d1, d4)> over [4, 3]
func.func @transposed(%a: tensor<1x4x8xf32>, %b: tensor<4x6x3xf32>) -> tensor<1x6x17xf32> {
  %0 = net.conv %a, %b stride [2] transposed : (tensor<1x4x8xf32>, tensor<4x6x3xf32>) -> tensor<1x6x17xf32>
  return %0 : tensor<1x6x17xf32>
}

// CHECK-LABEL: @linear(
// CHECK: %[[SUM:[a-z0-9]+]] = net.contract %arg0 by {{.*}} -> (d0, d2)>, %arg1 by {{.*}} -> (d1, d2)> over [3]
// CHECK-NEXT: net.add %[[SUM]], %arg2
// CHECK-NEXT: return
func.func @linear(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>, %c: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = net.linear %a, %b, %c : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @broadcast_matmul(
// CHECK: net.contract %arg0 by {{.*}} -> (0, d3, d1)>, %arg1 by {{.*}} -> (d0, d3, d2)> over [3]
func.func @broadcast_matmul(%a: tensor<1x3x2xf32>, %b: tensor<5x3x4xf32>) -> tensor<5x2x4xf32> {
  %0 = net.matmul %a, %b transpose_lhs : (tensor<1x3x2xf32>, tensor<5x3x4xf32>) -> tensor<5x2x4xf32>
  return %0 : tensor<5x2x4xf32>
}

// The matrix takes the place of the weights.
// CHECK-LABEL: @matrix_times_vector(
// CHECK: net.contract %arg1 by {{.*}} -> (d2, d1)>, %arg0 by {{.*}} -> (d0, d2)> over [32]
func.func @matrix_times_vector(%a: tensor<64x32xf32>, %b: tensor<32x1xf32>) -> tensor<64x1xf32> {
  %0 = net.matmul %a, %b : (tensor<64x32xf32>, tensor<32x1xf32>) -> tensor<64x1xf32>
  return %0 : tensor<64x1xf32>
}
