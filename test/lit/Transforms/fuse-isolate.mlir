// RUN: ferrule-opt %s --net-fuse=isolate \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>

// CHECK-LABEL: @chain(
// CHECK: net.fusion
// CHECK: net.transpose
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.softmax
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.relu
// CHECK-NEXT: net.yield
func.func @chain(%x: !m) -> !m {
  %0 = net.transpose %x order [1, 0] : (!m) -> !m
  %1 = net.softmax %0 axes [1] : (!m) -> !m
  %2 = net.relu %1 : !m
  return %2 : !m
}
