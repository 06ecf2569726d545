// RUN: ferrule-opt %s --net-simplify | FileCheck %s

!t = tensor<2x3x4xf32>
!m = tensor<4x4xf32>

// CHECK-LABEL: @identities(
// CHECK-NEXT: return %arg0
func.func @identities(%x: !m) -> !m {
  %0 = net.reshape %x : (!m) -> !m
  %1 = net.transpose %0 order [0, -1] : (!m) -> !m
  %2 = net.broadcast %1 : (!m) -> !m
  %3 = net.slice %2 start [0, 0] : (!m) -> !m
  %4 = net.pad %3 low [0, 0] high [0, 0] : (!m) -> !m
  %5 = net.concat %4 axis 0 : (!m) -> !m
  return %5 : !m
}

// CHECK-LABEL: @two_reshapes(
// CHECK-NEXT: net.reshape %arg0 : (tensor<2x3x4xf32>) -> tensor<6x4xf32>
// CHECK-NEXT: return
func.func @two_reshapes(%x: !t) -> tensor<6x4xf32> {
  %0 = net.reshape %x : (!t) -> tensor<24xf32>
  %1 = net.reshape %0 : (tensor<24xf32>) -> tensor<6x4xf32>
  return %1 : tensor<6x4xf32>
}

// CHECK-LABEL: @two_transposes(
// CHECK-NEXT: net.transpose %arg0 order [1, 2, 0]
// CHECK-NEXT: return
func.func @two_transposes(%x: !t) -> tensor<3x4x2xf32> {
  %0 = net.transpose %x order [1, 0, 2] : (!t) -> tensor<3x2x4xf32>
  %1 = net.transpose %0 order [0, -1, 1] : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @inverse_transposes(
// CHECK-NEXT: return %arg0
func.func @inverse_transposes(%x: !t) -> !t {
  %0 = net.transpose %x order [1, 2, 0] : (!t) -> tensor<3x4x2xf32>
  %1 = net.transpose %0 order [2, 0, 1] : (tensor<3x4x2xf32>) -> !t
  return %1 : !t
}

// CHECK-LABEL: @same_type_other_elements(
// CHECK-NEXT: net.transpose
// CHECK-NEXT: net.slice
// CHECK-NEXT: net.pad
func.func @same_type_other_elements(%x: !m) -> !m {
  %0 = net.transpose %x order [1, 0] : (!m) -> !m
  %1 = net.slice %0 start [3, 0] step [-1, 1] : (!m) -> !m
  %2 = net.pad %1 low [1, 0] high [-1, 0] : (!m) -> !m
  return %2 : !m
}
