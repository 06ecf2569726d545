// RUN: ferrule-opt %s --split-input-file --net-generalize --net-widen-scores --net-simplify | FileCheck %s

!t = tensor<8x8xf16>
!s = tensor<f16>

// The scale moves behind the product, and another reader of the product gets its rounded cast.
// CHECK-LABEL: @scaled_and_masked(
// CHECK-SAME: %[[Q:[a-z0-9]+]]: tensor<8x8xf16>
// CHECK: %[[PRODUCT:.*]] = net.contract %[[Q]] by
// CHECK-NEXT: net.cast %[[PRODUCT]] : {{.*}} -> tensor<8x8xf32>
// CHECK-NOT: %[[PRODUCT]]{{[ ,]}}
// CHECK: net.mul {{.*}} -> tensor<8x8xf32>
// CHECK: net.add {{.*}} -> tensor<8x8xf32>
// CHECK: net.softmax {{.*}} -> tensor<8x8xf32>
// CHECK-NEXT: net.cast {{.*}} -> tensor<8x8xf16>
func.func @scaled_and_masked(%q: !t, %k: !t, %mask: !t, %scale: !s) -> (!t, !t) {
  %scaled = net.mul %q, %scale : (!t, !s) -> !t
  %scores = net.matmul %scaled, %k : (!t, !t) -> !t
  %masked = net.add %scores, %mask : (!t, !t) -> !t
  %shares = net.softmax %masked axes [1] : (!t) -> !t
  return %shares, %scores : !t, !t
}

// -----

!t = tensor<8x8xf16>
!f = tensor<8x8xf32>

// CHECK-LABEL: @a_plain_cast_still_rounds(
// CHECK: %[[ROUNDED:.*]] = net.cast {{.*}} -> tensor<8x8xf16>
// CHECK-NEXT: net.softmax %[[ROUNDED]]
func.func @a_plain_cast_still_rounds(%q: !f) -> !t {
  %scores = net.matmul %q, %q : (!f, !f) -> !f
  %rounded = net.cast %scores : (!f) -> !t
  %shares = net.softmax %rounded axes [1] : (!t) -> !t
  return %shares : !t
}

// -----

!t = tensor<8x8xf16>

// CHECK-LABEL: @no_exponential(
// CHECK-NOT: f32
func.func @no_exponential(%q: !t) -> !t {
  %product = net.matmul %q, %q : (!t, !t) -> !t
  %y = net.relu %product : !t
  return %y : !t
}
