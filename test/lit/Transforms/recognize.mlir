// RUN: ferrule-opt %s --net-recognize | FileCheck %s

!t = tensor<4x8xf32>
!r = tensor<4x1xf32>
!s = tensor<f32>

// CHECK-LABEL: func @mish(
// CHECK-NEXT: net.mish %arg0
// CHECK-NEXT: return
func.func @mish(%x: !t, %z: !t) -> !t {
  %0 = net.softplus %x : !t
  %1 = net.tanh %0 : !t
  %y = net.mul %1, %x : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @gate_of_another_value(
// CHECK-NOT: net.mish
func.func @gate_of_another_value(%x: !t, %z: !t) -> !t {
  %0 = net.softplus %z : !t
  %1 = net.tanh %0 : !t
  %y = net.mul %1, %x : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @silu(
// CHECK-NEXT: net.silu %arg0
// CHECK-NEXT: return
func.func @silu(%x: !t, %z: !t) -> !t {
  %0 = net.sigmoid %x : !t
  %y = net.mul %x, %0 : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @gelu(
// CHECK-NEXT: net.gelu %arg0
// CHECK-NEXT: return
func.func @gelu(%x: !t, %z: !t) -> !t {
  %root = net.constant dense<1.41421354> : !s
  %one = net.constant dense<1.0> : !s
  %half = net.constant dense<0.5> : !s
  %0 = net.div %x, %root : (!t, !s) -> !t
  %1 = net.erf %0 : !t
  %2 = net.add %1, %one : (!t, !s) -> !t
  %3 = net.mul %x, %2 : (!t, !t) -> !t
  %y = net.mul %3, %half : (!t, !s) -> !t
  return %y : !t
}

// CHECK-LABEL: func @another_slope(
// CHECK-NOT: net.gelu
func.func @another_slope(%x: !t, %z: !t) -> !t {
  %root = net.constant dense<1.4142> : !s
  %one = net.constant dense<1.0> : !s
  %half = net.constant dense<0.5> : !s
  %0 = net.div %x, %root : (!t, !s) -> !t
  %1 = net.erf %0 : !t
  %2 = net.add %1, %one : (!t, !s) -> !t
  %3 = net.mul %x, %2 : (!t, !t) -> !t
  %y = net.mul %3, %half : (!t, !s) -> !t
  return %y : !t
}

// CHECK-LABEL: func @gelu_tanh(
// CHECK-NEXT: net.gelu_tanh %arg0
// CHECK-NEXT: return
func.func @gelu_tanh(%x: !t, %z: !t) -> !t {
  %a = net.constant dense<0.044715> : !s
  %b = net.constant dense<0.797884583> : !s
  %one = net.constant dense<1.0> : !s
  %half = net.constant dense<0.5> : !s
  %0 = net.mul %x, %x : (!t, !t) -> !t
  %1 = net.mul %0, %x : (!t, !t) -> !t
  %2 = net.mul %1, %a : (!t, !s) -> !t
  %3 = net.add %x, %2 : (!t, !t) -> !t
  %4 = net.mul %3, %b : (!t, !s) -> !t
  %5 = net.tanh %4 : !t
  %6 = net.add %5, %one : (!t, !s) -> !t
  %7 = net.mul %x, %half : (!t, !s) -> !t
  %y = net.mul %7, %6 : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @layer_norm(
// CHECK-NEXT: net.normalize %arg0 axes [-1] epsilon 2.500000e-01 centered
// CHECK-NEXT: return
func.func @layer_norm(%x: !t, %z: !t) -> !t {
  %two = net.constant dense<2.0> : !s
  %eps = net.constant dense<0.25> : !s
  %m = net.reduce mean %x axes [1] keep_dims : (!t) -> !r
  %d = net.sub %x, %m : (!t, !r) -> !t
  %0 = net.pow %d, %two : (!t, !s) -> !t
  %1 = net.reduce mean %0 axes [-1] keep_dims : (!t) -> !r
  %2 = net.add %1, %eps : (!r, !s) -> !r
  %3 = net.sqrt %2 : !r
  %y = net.div %d, %3 : (!t, !r) -> !t
  return %y : !t
}

// CHECK-LABEL: func @mean_along_another_axis(
// CHECK: %[[D:.*]] = net.sub
// CHECK-NEXT: net.normalize %[[D]] axes [-1] epsilon 2.500000e-01 :
func.func @mean_along_another_axis(%x: !t, %z: !t) -> !t {
  %two = net.constant dense<2.0> : !s
  %eps = net.constant dense<0.25> : !s
  %m = net.reduce mean %x axes [0] keep_dims : (!t) -> tensor<1x8xf32>
  %d = net.sub %x, %m : (!t, tensor<1x8xf32>) -> !t
  %0 = net.pow %d, %two : (!t, !s) -> !t
  %1 = net.reduce mean %0 axes [-1] keep_dims : (!t) -> !r
  %2 = net.add %1, %eps : (!r, !s) -> !r
  %3 = net.sqrt %2 : !r
  %y = net.div %d, %3 : (!t, !r) -> !t
  return %y : !t
}

// CHECK-LABEL: func @rms_norm(
// CHECK-NEXT: net.normalize %arg0 axes [1] epsilon 2.500000e-01 :
// CHECK-NEXT: return
func.func @rms_norm(%x: !t, %z: !t) -> !t {
  %eps = net.constant dense<0.25> : !s
  %0 = net.mul %x, %x : (!t, !t) -> !t
  %1 = net.reduce mean %0 axes [1] keep_dims : (!t) -> !r
  %2 = net.add %eps, %1 : (!s, !r) -> !r
  %3 = net.rsqrt %2 : !r
  %y = net.mul %x, %3 : (!t, !r) -> !t
  return %y : !t
}
