// RUN: ferrule-opt %s --net-simplify | FileCheck %s

!v = tensor<2xf32>
!m = tensor<2x2xf32>
!big = tensor<1000xf32>

// CHECK-LABEL: @broadcasting(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<{{.}}[3.000000e+00, 4.000000e+00], [5.000000e+00, 6.000000e+00]]>
// CHECK-NEXT: return %[[C]]
func.func @broadcasting() -> !m {
  %a = net.constant dense<[1.0, 2.0]> : !v
  %b = net.constant dense<[[2.0], [4.0]]> : tensor<2x1xf32>
  %0 = net.add %a, %b : (!v, tensor<2x1xf32>) -> !m
  return %0 : !m
}

// CHECK-LABEL: @relu_keeps_nan(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<[0x7FC00000, 0.000000e+00]>
// CHECK-NEXT: return %[[C]]
func.func @relu_keeps_nan() -> !v {
  %a = net.constant dense<[0x7FC00000, -1.0]> : !v
  %0 = net.relu %a : !v
  return %0 : !v
}

// CHECK-LABEL: @signed_zeros(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<[0xFF800000, 0x7F800000]>
// CHECK-NEXT: return %[[C]]
func.func @signed_zeros() -> !v {
  %a = net.constant dense<[0.0, -0.0]> : !v
  %0 = net.neg %a : !v
  %1 = net.reciprocal %0 : !v
  return %1 : !v
}

// CHECK-LABEL: @nan_is_unequal(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<[true, false]>
// CHECK-NEXT: return %[[C]]
func.func @nan_is_unequal() -> tensor<2xi1> {
  %a = net.constant dense<[0x7FC00000, 1.0]> : !v
  %0 = net.compare ne %a, %a : (!v, !v) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @views(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<{{.}}[9.000000e+00, 1.000000e+00], [9.000000e+00, 2.000000e+00]]>
// CHECK-NEXT: return %[[C]]
func.func @views() -> !m {
  %a = net.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %0 = net.transpose %a order [1, 0] : (tensor<1x2xf32>) -> tensor<2x1xf32>
  %1 = net.pad %0 low [0, 1] high [0, 0] value 9.0 : (tensor<2x1xf32>) -> !m
  return %1 : !m
}

// CHECK-LABEL: @padded_splat(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<[1.000000e+00, 0.000000e+00]>
// CHECK-NEXT: return %[[C]]
func.func @padded_splat() -> !v {
  %a = net.constant dense<1.0> : tensor<1xf32>
  %0 = net.pad %a low [0] high [1] : (tensor<1xf32>) -> !v
  return %0 : !v
}

// CHECK-LABEL: @large_splat(
// CHECK-NEXT: %[[C:[a-z0-9]+]] = net.constant dense<2.000000e+00>
// CHECK-NEXT: return %[[C]]
func.func @large_splat() -> !big {
  %a = net.constant dense<4.0> : tensor<f32>
  %0 = net.broadcast %a : (tensor<f32>) -> !big
  %1 = net.sqrt %0 : !big
  return %1 : !big
}

// This is left to the prepare plan.
// CHECK-LABEL: @large_result(
// CHECK: net.pad
func.func @large_result() -> !big {
  %a = net.constant dense<[1.0, 2.0]> : !v
  %0 = net.pad %a low [0] high [998] : (!v) -> !big
  return %0 : !big
}

// A fusion could not hold the folded constant.
// CHECK-LABEL: @inside_a_fusion(
// CHECK: net.fusion
// CHECK: net.pad
func.func @inside_a_fusion() -> !v {
  %y = net.fusion : () -> !v {
    %a = net.constant dense<1.0> : tensor<1xf32>
    %0 = net.pad %a low [0] high [1] : (tensor<1xf32>) -> !v
    net.yield %0 : !v
  }
  return %y : !v
}

// CHECK-LABEL: @condition_that_always_holds(
// CHECK-NEXT: %[[ALL:.*]] = net.broadcast %arg0
// CHECK-NEXT: return %[[ALL]]
func.func @condition_that_always_holds(%x: !v, %y: !m) -> !m {
  %always = net.constant dense<true> : tensor<2x1xi1>
  %0 = net.select %always, %x, %y : (tensor<2x1xi1>, !v, !m) -> !m
  return %0 : !m
}
