// RUN: ferrule-opt %s --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>

// CHECK-LABEL: @input_as_output(
// CHECK: %[[Y:[a-z0-9]+]] = net.fusion %arg0
// CHECK-NEXT: ^bb0(%[[IN:[a-z0-9]+]]:
// CHECK-NEXT: net.yield %[[IN]]
// CHECK: return %[[Y]]
func.func @input_as_output(%x: !m) -> !m {
  return %x : !m
}

// CHECK-LABEL: @output_twice(
// CHECK: %[[E:[a-z0-9]+]] = net.fusion %arg0
// CHECK: %[[COPY:[a-z0-9]+]] = net.fusion %[[E]]
// CHECK: return %[[E]], %[[COPY]]
func.func @output_twice(%x: !m) -> (!m, !m) {
  %0 = net.exp %x : !m
  return %0, %0 : !m, !m
}

// The product does not read the stored copy.
// CHECK-LABEL: @splat_output(
// CHECK: net.fusion : ()
// CHECK-NEXT: net.constant
// CHECK: net.fusion %arg0 :
// CHECK: net.constant
// CHECK: net.mul
func.func @splat_output(%x: !m) -> (!m, !m) {
  %c = net.constant dense<2.0> : !m
  %0 = net.mul %x, %c : (!m, !m) -> !m
  return %c, %0 : !m, !m
}

// CHECK-LABEL: @prepared(
// CHECK: %[[E:[a-z0-9]+]] = net.fusion
// CHECK: net.exp
// CHECK: %[[P:[a-z0-9]+]] = net.prepared %[[E]]
// CHECK: net.fusion %arg0, %[[P]]
// CHECK-NOT: net.exp
func.func @prepared(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.exp %w : !m
  %1 = net.prepared %0 : !m
  %2 = net.mul %x, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @dead_reader(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK-NEXT: net.cos
func.func @dead_reader(%x: !m) -> !m {
  %0 = net.exp %x : !m
  %1 = net.sin %0 : !m
  %2 = net.cos %0 : !m
  return %2 : !m
}
