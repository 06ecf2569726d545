// RUN: ferrule-opt %s --net-fold-batch-norm=narrow | FileCheck %s

// The weight will become f16, so it stays as it is, and the result is scaled.
// CHECK: %[[W:[a-z0-9]+]] = net.weight "w"
// CHECK: %[[Y:[a-z0-9]+]] = net.linear %arg0, %[[W]] :
// CHECK: net.mul %[[Y]],
// CHECK-NOT: net.batch_norm
!m = tensor<4x4xf32>
!c = tensor<4xf32>
func.func @main(%x: !m) -> !m {
  %w = net.weight "w" : !m
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.batch_norm %0 mean %m variance %v : (!m, !c, !c) -> !m
  return %1 : !m
}
