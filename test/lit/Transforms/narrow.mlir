// RUN: ferrule-opt %s --net-generalize --net-narrow-products | FileCheck %s -DT=f16
// RUN: ferrule-opt %s --net-generalize --net-narrow-products=bf16 | FileCheck %s -DT=bf16
// RUN: ferrule-opt %s --net-generalize --net-narrow-products --net-fuse --net-narrow-results \
// RUN:   | FileCheck %s --check-prefix=STORED

!m = tensor<128x128xf32>

// Values are rounded before their views. The output keeps its type.
// CHECK-LABEL: @layer(
// CHECK: %[[X:.*]] = net.cast %arg0 relaxed {{.*}} -> tensor<128x128x[[T]]>
// CHECK: %[[TURNED:.*]] = net.transpose %[[X]]
// CHECK: net.contract %[[TURNED]] {{.*}} -> tensor<128x128x[[T]]>
// CHECK: net.relu {{.*}} : tensor<128x128xf32>

// STORED-LABEL: @layer(
// STORED: net.relu
// STORED-NEXT: net.yield {{.*}} : tensor<128x128xf32>
func.func @layer(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.transpose %x order [1, 0] : (!m) -> !m
  %1 = net.linear %0, %w : (!m, !m) -> !m
  %2 = net.relu %1 : !m
  return %2 : !m
}

// CHECK-LABEL: @weights_alone(
// CHECK: net.contract {{.*}} -> tensor<128x128xf32>
// CHECK: net.contract {{.*}} -> tensor<128x128x[[T]]>
// STORED-LABEL: @weights_alone(
func.func @weights_alone(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.linear %w, %w : (!m, !m) -> !m
  %1 = net.linear %x, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @integers(
// CHECK: net.contract {{.*}} -> tensor<128x128xf32>
func.func @integers(%x: tensor<128x128xi32>, %y: !m) -> !m {
  %0 = net.cast %x : (tensor<128x128xi32>) -> !m
  %1 = net.linear %0, %y : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @between_fusions(
// STORED-LABEL: @between_fusions(
// STORED: net.contract
// STORED: net.yield {{.*}} : tensor<128x128xf16>
// STORED: net.normalize {{.*}} -> tensor<128x128xf32>
func.func @between_fusions(%x: !m, %y: !m) -> !m {
  %0 = net.linear %x, %y : (!m, !m) -> !m
  %1 = net.layer_norm %0 : (!m) -> !m
  return %1 : !m
}

// A carried value keeps its type, so that rounding does not add up over passes.
// STORED-LABEL: @carried(
// STORED: net.add
// STORED-NEXT: net.yield {{.*}} : tensor<128x128xf32>
func.func @carried(%x: !m, %y: !m) -> !m {
  %pass, %c = net.enter %x count 4 id 0 : (!m) -> (tensor<i64>, !m)
  %0 = net.linear %c, %y : (!m, !m) -> !m
  %1 = net.add %c, %0 : (!m, !m) -> !m
  %2 = net.leave %1 at %pass : (!m, tensor<i64>) -> !m
  return %2 : !m
}
