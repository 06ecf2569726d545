// RUN: ferrule-opt %s --net-simplify | FileCheck %s

!v = tensor<4xf32>
!s = tensor<f32>

// CHECK-LABEL: @times_one(
// CHECK-NEXT: return %arg0
func.func @times_one(%x: !v) -> !v {
  %c = net.constant dense<1.0> : !s
  %0 = net.mul %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// CHECK-LABEL: @one_times(
// CHECK-NEXT: return %arg0
func.func @one_times(%x: !v) -> !v {
  %c = net.constant dense<1.0> : !v
  %0 = net.mul %c, %x : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @over_one(
// CHECK-NEXT: return %arg0
func.func @over_one(%x: !v) -> !v {
  %c = net.constant dense<1.0> : !s
  %0 = net.div %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// CHECK-LABEL: @minus_zero(
// CHECK-NEXT: return %arg0
func.func @minus_zero(%x: !v) -> !v {
  %c = net.constant dense<0.0> : !s
  %0 = net.sub %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// CHECK-LABEL: @plus_negative_zero(
// CHECK-NEXT: return %arg0
func.func @plus_negative_zero(%x: !v) -> !v {
  %c = net.constant dense<-0.0> : !s
  %0 = net.add %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// -0 + 0 is +0.
// CHECK-LABEL: @plus_zero(
// CHECK: %[[Y:[a-z0-9]+]] = net.add
// CHECK-NEXT: return %[[Y]]
func.func @plus_zero(%x: !v) -> !v {
  %c = net.constant dense<0.0> : !s
  %0 = net.add %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// -0 - -0 is +0.
// CHECK-LABEL: @minus_negative_zero(
// CHECK: %[[Y:[a-z0-9]+]] = net.sub
// CHECK-NEXT: return %[[Y]]
func.func @minus_negative_zero(%x: !v) -> !v {
  %c = net.constant dense<-0.0> : !s
  %0 = net.sub %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// NaN * 0 and infinity * 0 are NaN.
// CHECK-LABEL: @times_zero(
// CHECK: %[[Y:[a-z0-9]+]] = net.mul
// CHECK-NEXT: return %[[Y]]
func.func @times_zero(%x: !v) -> !v {
  %c = net.constant dense<0.0> : !s
  %0 = net.mul %x, %c : (!v, !s) -> !v
  return %0 : !v
}

// CHECK-LABEL: @minus_itself(
// CHECK: net.sub %arg0, %arg0
func.func @minus_itself(%x: !v) -> !v {
  %0 = net.sub %x, %x : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @one_that_broadcasts(
// CHECK: net.mul
func.func @one_that_broadcasts(%x: !s) -> !v {
  %c = net.constant dense<1.0> : !v
  %0 = net.mul %c, %x : (!v, !s) -> !v
  return %0 : !v
}

// CHECK-LABEL: @through_f32(
// CHECK-NEXT: return %arg0
func.func @through_f32(%x: tensor<4xf16>) -> tensor<4xf16> {
  %0 = net.cast %x : (tensor<4xf16>) -> !v
  %1 = net.cast %0 : (!v) -> tensor<4xf16>
  return %1 : tensor<4xf16>
}

// This trip rounds.
// CHECK-LABEL: @through_f16(
// CHECK-COUNT-2: net.cast
func.func @through_f16(%x: !v) -> !v {
  %0 = net.cast %x : (!v) -> tensor<4xf16>
  %1 = net.cast %0 : (tensor<4xf16>) -> !v
  return %1 : !v
}

// CHECK-LABEL: @repeated_and_dead(
// CHECK-NEXT: %[[E:[a-z0-9]+]] = net.exp
// CHECK-NEXT: return %[[E]], %[[E]]
func.func @repeated_and_dead(%x: !v) -> (!v, !v) {
  %0 = net.exp %x : !v
  %1 = net.exp %x : !v
  %2 = net.log %1 : !v
  return %0, %1 : !v, !v
}
