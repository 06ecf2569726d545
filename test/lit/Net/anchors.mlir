// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @contract(
func.func @contract(%a: tensor<3xf32>, %b: tensor<4x3xf32>) {
  // CHECK: net.contract %arg0 by affine_map<(d0, d1) -> (d1)>, %arg1 by affine_map<(d0, d1) -> (d0, d1)> over [3] :
  %0 = net.contract %a by affine_map<(d0, d1) -> (d1)>, %b by affine_map<(d0, d1) -> (d0, d1)> over [3] : (tensor<3xf32>, tensor<4x3xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @reduce_sum(
func.func @reduce_sum(%a: tensor<2x8xf32>) {
  // CHECK: net.reduce sum %arg0 axes [-1] :
  %0 = net.reduce sum %a axes [-1] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: @reduce_mean(
func.func @reduce_mean(%a: tensor<2x8xf32>) {
  // CHECK: net.reduce mean %arg0 axes [-1] :
  %0 = net.reduce mean %a axes [-1] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: @reduce_prod(
func.func @reduce_prod(%a: tensor<2x8xf32>) {
  // CHECK: net.reduce prod %arg0 axes [-1] :
  %0 = net.reduce prod %a axes [-1] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: @reduce_max(
func.func @reduce_max(%a: tensor<2x8xf32>) {
  // CHECK: net.reduce max %arg0 axes [-1] :
  %0 = net.reduce max %a axes [-1] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: @reduce_min(
func.func @reduce_min(%a: tensor<2x8xf32>) {
  // CHECK: net.reduce min %arg0 axes [-1] :
  %0 = net.reduce min %a axes [-1] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// CHECK-LABEL: @keep_dims(
func.func @keep_dims(%a: tensor<2x3x4xf32>) {
  // CHECK: net.reduce sum %arg0 axes [0, 2] keep_dims :
  %0 = net.reduce sum %a axes [0, 2] keep_dims : (tensor<2x3x4xf32>) -> tensor<1x3x1xf32>
  return
}

// CHECK-LABEL: @softmax(
func.func @softmax(%a: tensor<2x8xf32>) {
  // CHECK: net.softmax %arg0 axes [1] :
  %0 = net.softmax %a axes [1] : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// CHECK-LABEL: @log_softmax(
func.func @log_softmax(%a: tensor<2x8xf32>) {
  // CHECK: net.softmax %arg0 axes [0, 1] log :
  %0 = net.softmax %a axes [0, 1] log : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// CHECK-LABEL: @normalize(
func.func @normalize(%a: tensor<2x8xf32>) {
  // CHECK: net.normalize %arg0 axes [1] epsilon 1.000000e-05 centered :
  %0 = net.normalize %a axes [1] epsilon 1.000000e-05 centered : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}
