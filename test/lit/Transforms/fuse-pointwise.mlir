// RUN: ferrule-opt %s --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>
!row = tensor<4096xf32>
!big = tensor<4096x4096xf32>

// A splat goes inside, and needs no buffer.
// CHECK-LABEL: @chain(
// CHECK-NEXT: net.fusion %arg0 :
// CHECK-DAG: net.constant
// CHECK-DAG: net.exp
// CHECK: net.mul
// CHECK: net.relu
func.func @chain(%x: !m) -> !m {
  %c = net.constant dense<2.0> : !m
  %0 = net.exp %x : !m
  %1 = net.mul %0, %c : (!m, !m) -> !m
  %2 = net.relu %1 : !m
  return %2 : !m
}

// CHECK-LABEL: @diamond(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK-NOT: net.exp
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @diamond(%x: !m) -> !m {
  %0 = net.exp %x : !m
  %1 = net.sin %0 : !m
  %2 = net.cos %0 : !m
  %3 = net.add %1, %2 : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @through_views(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK: net.transpose
// CHECK: net.concat
// CHECK-NEXT: net.yield
func.func @through_views(%x: !m) -> tensor<4x8xf32> {
  %0 = net.exp %x : !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.concat %1, %x axis 1 : (!m, !m) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}

// A view is copied into each reader.
// CHECK-LABEL: @shared_view(
// CHECK: net.fusion
// CHECK: net.transpose
// CHECK: net.sin
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.transpose
// CHECK: net.cos
// CHECK-NEXT: net.yield
func.func @shared_view(%x: !m) -> (!m, !m) {
  %0 = net.transpose %x order [1, 0] : (!m) -> !m
  %1 = net.sin %0 : !m
  %2 = net.cos %0 : !m
  return %1, %2 : !m, !m
}

// Arithmetic is not.
// CHECK-LABEL: @shared_work(
// CHECK: %[[E:[a-z0-9]+]] = net.fusion %arg0
// CHECK: net.exp
// CHECK-COUNT-2: net.fusion %[[E]] :
// CHECK-NOT: net.exp
func.func @shared_work(%x: !m) -> (!m, !m) {
  %0 = net.exp %x : !m
  %1 = net.sin %0 : !m
  %2 = net.cos %0 : !m
  return %1, %2 : !m, !m
}

// An op on inputs alone may be computed twice.
// CHECK-LABEL: @first_op_in_two_orders(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @first_op_in_two_orders(%x: !m) -> !m {
  %0 = net.exp %x : !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @read_in_two_orders(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.transpose
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @read_in_two_orders(%x: !m) -> !m {
  %negated = net.neg %x : !m
  %0 = net.exp %negated : !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @small_broadcast(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @small_broadcast(%x: !m, %b: tensor<4xf32>) -> !m {
  %0 = net.exp %b : tensor<4xf32>
  %1 = net.add %x, %0 : (!m, tensor<4xf32>) -> !m
  return %1 : !m
}

// Inlined, each exponential would be computed 4096 times.
// CHECK-LABEL: @large_broadcast(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @large_broadcast(%x: !big, %b: !row) -> !big {
  %0 = net.exp %b : !row
  %1 = net.add %x, %0 : (!big, !row) -> !big
  return %1 : !big
}
