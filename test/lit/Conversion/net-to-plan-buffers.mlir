// RUN: ferrule-opt %s --net-to-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch --implicit-check-not=tile.kernel

#pointwise = #tile.pointwise<threads = 32, vector = 1>
!v = tensor<8xf32>

// Every port gets a buffer, and a weight gets one however often it is declared.
// CHECK: tile.kernel @[[COPY:copy_[0-9]+]] {{.*}} invariant [1, 2, 3]
// CHECK-DAG: %[[X:[a-z0-9]+]] = plan.buffer input "x" : memref<8xf32>
// CHECK-DAG: plan.buffer input "input1" : memref<2x3xi1>
// CHECK-DAG: %[[Y:[a-z0-9]+]] = plan.buffer output "output0" :
// CHECK-DAG: %[[W:[a-z0-9]+]] = plan.buffer weight "w" :
// CHECK-DAG: %[[C:[a-z0-9]+]] = plan.buffer constant holds(dense<[1.000000e+00, 2.000000e+00]>
// CHECK: plan.sequence run
// CHECK-NEXT: plan.launch @[[COPY]] reads(%[[X]], %[[W]], %[[W]], %[[C]] : {{.*}}) writes(%[[Y]] :
// CHECK-NOT: func.func
func.func @main(%x: !v {net.name = "x"}, %unused: tensor<2x3xi1>) -> !v {
  %w = net.weight "w" : !v
  %again = net.weight "w" : !v
  %c = net.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = net.fusion %x, %w, %again, %c schedule(#pointwise) : (!v, !v, !v, tensor<2xf32>) -> !v {
  ^bb0(%a: !v, %b: !v, %d: !v, %e: tensor<2xf32>):
    net.yield %a : !v
  }
  return %y : !v
}
