// RUN: ferrule-opt %s --net-generalize --mlir-print-local-scope | FileCheck %s

// Padding is minus infinity.
// CHECK-LABEL: @max_pool(
// CHECK: %[[WINDOWS:[a-z0-9]+]] = net.remap %arg0 by {{.*}} -> (d0, d1, d2 * 2 + d3 - 1)> outside 0xFFF0000000000000
// CHECK-NEXT: net.reduce max %[[WINDOWS]] axes [3]
// CHECK-NEXT: return
func.func @max_pool(%a: tensor<1x2x8xf32>) -> tensor<1x2x4xf32> {
  %0 = net.max_pool %a window [3] stride [2] padding [1] : (tensor<1x2x8xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// CHECK-LABEL: @avg_pool(
// CHECK-DAG: %[[SUM:[a-z0-9]+]] = net.reduce sum
// CHECK-DAG: %[[COUNT:[a-z0-9]+]] = net.constant dense<[2.000000e+00, 3.000000e+00]>
// CHECK: net.div %[[SUM]], %[[COUNT]]
func.func @avg_pool(%a: tensor<1x2x4xf32>) -> tensor<1x2x2xf32> {
  %0 = net.avg_pool %a window [3] stride [2] padding [1] : (tensor<1x2x4xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// CHECK-LABEL: @count_padding(
// CHECK: net.constant dense<3.000000e+00>
func.func @count_padding(%a: tensor<1x2x4xf32>) -> tensor<1x2x2xf32> {
  %0 = net.avg_pool %a window [3] stride [2] padding [1] count_padding : (tensor<1x2x4xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// What `ceil_mode` adds is not padding, and never counts.
// CHECK-LABEL: @partial_window(
// CHECK: net.constant dense<[3.000000e+00, 3.000000e+00, 2.000000e+00]>
func.func @partial_window(%a: tensor<1x2x4xf32>) -> tensor<1x2x3xf32> {
  %0 = net.avg_pool %a window [3] stride [2] padding [1] ceil_mode count_padding : (tensor<1x2x4xf32>) -> tensor<1x2x3xf32>
  return %0 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @sums_in_f32(
// CHECK: net.reduce sum {{.*}} -> tensor<1x2x2xf32>
// CHECK: %[[MEAN:[a-z0-9]+]] = net.div
// CHECK-NEXT: net.cast %[[MEAN]]
func.func @sums_in_f32(%a: tensor<1x2x4xf16>) -> tensor<1x2x2xf16> {
  %0 = net.avg_pool %a window [3] stride [2] padding [1] : (tensor<1x2x4xf16>) -> tensor<1x2x2xf16>
  return %0 : tensor<1x2x2xf16>
}
