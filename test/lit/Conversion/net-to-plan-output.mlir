// RUN: ferrule-opt %s --ferrule-lower=to=plan | FileCheck %s
// RUN: ferrule run %s --device sim --check

// Outputs belong to an instance, and have no value yet when weights are loaded.
// The prepare sequence computes its own copy of one that it needs.
// CHECK: %[[V:[a-z0-9]+]] = plan.buffer output "v"
// CHECK: plan.sequence prepare
// CHECK-NOT: %[[V]]{{[ ,]}}
// CHECK: plan.launch @exp
// CHECK-NOT: %[[V]]{{[ ,]}}
// CHECK: plan.sequence run
// CHECK: writes(%[[V]] :
!m = tensor<3x2xf32>
func.func @main(%x: !m) -> (!m {net.name = "v"}, !m {net.name = "y"}) {
  %w = net.weight "w" : tensor<2x3xf32>
  %v = net.transpose %w order [1, 0] : (tensor<2x3xf32>) -> !m
  %e = net.exp %v : !m
  %y = net.add %x, %e : (!m, !m) -> !m
  return %v, %y : !m, !m
}
