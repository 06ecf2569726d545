// RUN: ferrule-opt %s --net-differentiate --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=net.gradient --implicit-check-not=net.detach
// RUN: ferrule-opt %s --net-differentiate --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=PLACE

!t = tensor<4xf32>
!x = tensor<2x8xf32>
!w = tensor<3x8xf32>
!y = tensor<2x3xf32>

// The paths' gradients add up, and what only the loss needed goes.
// CHECK-LABEL: @two_paths(
// CHECK-NEXT: %[[SUM:.*]] = net.add %arg2, %arg1
// CHECK-NEXT: return %[[SUM]]
// PLACE: net.add {{.*}} loc("backward"(
func.func @two_paths(%x: !t, %a: !t, %b: !t) -> !t {
  %0 = net.mul %x, %a : (!t, !t) -> !t
  %1 = net.mul %x, %b : (!t, !t) -> !t
  %2 = net.add %0, %1 : (!t, !t) -> !t
  %g = net.gradient %2 wrt %x : (!t, !t) -> !t
  return %g : !t
}

// CHECK-LABEL: @detached(
// CHECK-NEXT: %[[Y:.*]] = net.exp %arg0
// CHECK-NEXT: %[[ZERO:.*]] = net.constant dense<0.0
// CHECK-NEXT: return %[[Y]], %[[ZERO]]
// PLACE: net.exp {{.*}} loc("{{.*}}differentiate.mlir"
func.func @detached(%x: !t) -> (!t, !t) {
  %0 = net.detach %x : !t
  %1 = net.exp %0 : !t
  %g = net.gradient %1 wrt %x : (!t, !t) -> !t
  return %1, %g : !t, !t
}

// CHECK-LABEL: @declared_twice(
// CHECK-NEXT: %[[ONE:.*]] = net.constant dense<1.0
// CHECK-NEXT: return %[[ONE]]
func.func @declared_twice() -> !t {
  %w = net.state "w" : !t
  %again = net.state "w" : !t
  %g = net.gradient %again wrt %w : (!t, !t) -> !t
  return %g : !t
}

// The input's gradient is not asked for, and so is not computed.
// CHECK-LABEL: @linear(
// CHECK-NEXT: %[[ONES:.*]] = net.constant dense<1.0
// CHECK-NEXT: %[[G:.*]] = net.contract %[[ONES]] by affine_map<(d0, d1, d2) -> (d2, d0)>,
// CHECK-SAME: %arg0 by affine_map<(d0, d1, d2) -> (d2, d1)> over [2]
// CHECK-NEXT: return %[[G]]
func.func @linear(%x: !x) -> !w {
  %w = net.weight "w" : !w
  %y = net.linear %x, %w : (!x, !w) -> !y
  %g = net.gradient %y wrt %w : (!y, !w) -> !w
  return %g : !w
}

// CHECK-LABEL: @shared_maximum(
// CHECK: %[[TIES:.*]] = net.reduce sum
// CHECK-NEXT: net.div %{{.*}}, %[[TIES]]
func.func @shared_maximum(%x: !t) -> !t {
  %y = net.reduce max %x axes [0] : (!t) -> tensor<f32>
  %g = net.gradient %y wrt %x : (tensor<f32>, !t) -> !t
  return %g : !t
}

// CHECK-LABEL: @first_maximum(
// CHECK-NEXT: net.reduce max %arg0 axes [0] first
// CHECK: %[[WHERE:.*]] = net.reduce min
// CHECK-NEXT: %[[KEPT:.*]] = net.reshape %[[WHERE]]
// CHECK-NEXT: net.compare eq %{{.*}}, %[[KEPT]]
// CHECK-NOT: net.div
func.func @first_maximum(%x: !t) -> !t {
  %y = net.reduce max %x axes [0] first : (!t) -> tensor<f32>
  %g = net.gradient %y wrt %x : (tensor<f32>, !t) -> !t
  return %g : !t
}

// CHECK-LABEL: @no_request(
// CHECK-NEXT: net.linear
func.func @no_request(%x: !x, %w: !w) -> !y {
  %y = net.linear %x, %w : (!x, !w) -> !y
  return %y : !y
}
