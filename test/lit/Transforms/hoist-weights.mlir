// RUN: ferrule-opt %s --net-hoist-weights | FileCheck %s --implicit-check-not=net.prepared

// A second run changes nothing.
// RUN: ferrule-opt %s --net-hoist-weights --net-hoist-weights \
// RUN:   | FileCheck %s --implicit-check-not=net.prepared

!m = tensor<4x4xf32>

// Only the last value is kept, and once for all its readers.
// CHECK-LABEL: @chain(
// CHECK: %[[T:[a-z0-9]+]] = net.tanh
// CHECK: %[[P:[a-z0-9]+]] = net.prepared %[[T]]
// CHECK: net.mul %arg0, %[[P]]
// CHECK: net.add %{{.*}}, %[[P]]
func.func @chain(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.exp %w : !m
  %1 = net.tanh %0 : !m
  %2 = net.mul %x, %1 : (!m, !m) -> !m
  %3 = net.add %2, %1 : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @view_of_work(
// CHECK: %[[E:[a-z0-9]+]] = net.exp
// CHECK: %[[P:[a-z0-9]+]] = net.prepared %[[E]]
// CHECK: %[[T:[a-z0-9]+]] = net.transpose %[[P]]
// CHECK: net.mul %arg0, %[[T]]
func.func @view_of_work(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.exp %w : !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.mul %x, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @no_work(
// CHECK: %[[T:[a-z0-9]+]] = net.transpose
// CHECK: net.mul %arg0, %[[T]]
func.func @no_work(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %c = net.constant dense<2.0> : !m
  %0 = net.transpose %w order [1, 0] : (!m) -> !m
  %1 = net.mul %x, %0 : (!m, !m) -> !m
  %2 = net.add %1, %c : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @work_after_an_input(
// CHECK: %[[E:[a-z0-9]+]] = net.exp
// CHECK-NEXT: return %[[E]]
func.func @work_after_an_input(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %0 = net.mul %w, %x : (!m, !m) -> !m
  %1 = net.exp %0 : !m
  return %1 : !m
}

// CHECK-LABEL: @output(
// CHECK: %[[P:[a-z0-9]+]] = net.prepared
// CHECK-NEXT: return %[[P]]
func.func @output() -> !m {
  %w = net.weight "w" : !m
  %0 = net.exp %w : !m
  return %0 : !m
}
