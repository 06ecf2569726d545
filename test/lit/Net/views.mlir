// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @reshape(
func.func @reshape(%a: tensor<2x6xf32>) {
  // CHECK: net.reshape %arg0 :
  %0 = net.reshape %a : (tensor<2x6xf32>) -> tensor<4x3xf32>
  return
}

// CHECK-LABEL: @transpose(
func.func @transpose(%a: tensor<2x3x4xf32>) {
  // CHECK: net.transpose %arg0 order [-1, 0, 1] :
  %0 = net.transpose %a order [-1, 0, 1] : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  return
}

// CHECK-LABEL: @broadcast(
func.func @broadcast(%a: tensor<3x1xi1>) {
  // CHECK: net.broadcast %arg0 :
  %0 = net.broadcast %a : (tensor<3x1xi1>) -> tensor<2x3x4xi1>
  return
}

// CHECK-LABEL: @slice(
func.func @slice(%a: tensor<8xf32>) {
  // CHECK: net.slice %arg0 start [2] :
  %0 = net.slice %a start [2] : (tensor<8xf32>) -> tensor<6xf32>
  return
}

// CHECK-LABEL: @slice_backwards(
func.func @slice_backwards(%a: tensor<8xf32>) {
  // CHECK: net.slice %arg0 start [7] step [-2] :
  %0 = net.slice %a start [7] step [-2] : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @pad(
func.func @pad(%a: tensor<8xf32>) {
  // CHECK: net.pad %arg0 low [1] high [-2] :
  %0 = net.pad %a low [1] high [-2] : (tensor<8xf32>) -> tensor<7xf32>
  return
}

// CHECK-LABEL: @pad_value(
func.func @pad_value(%a: tensor<8xf32>) {
  // CHECK: net.pad %arg0 low [1] high [2] value -1.000000e+00 :
  %0 = net.pad %a low [1] high [2] value -1.000000e+00 : (tensor<8xf32>) -> tensor<11xf32>
  return
}

// CHECK-LABEL: @remap(
func.func @remap(%a: tensor<8xf32>) {
  // CHECK: net.remap %arg0 by affine_map<(d0, d1) -> (d0 * 2 + d1 - 1)> outside 1.000000e+00 :
  %0 = net.remap %a by affine_map<(d0, d1) -> (d0 * 2 + d1 - 1)> outside 1.000000e+00 : (tensor<8xf32>) -> tensor<4x3xf32>
  return
}

// CHECK-LABEL: @concat(
func.func @concat(%a: tensor<2x3xf32>, %b: tensor<2x5xf32>) {
  // CHECK: net.concat %arg0, %arg1 axis -1 :
  %0 = net.concat %a, %b axis -1 : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
  return
}
