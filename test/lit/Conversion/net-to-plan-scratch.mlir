// RUN: ferrule-opt %s --net-to-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#global = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = global>
#cluster = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = cluster>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// An exchange through global memory needs a pool and a counter. A cluster needs
// neither.
// CHECK: %[[Y:[a-z0-9]+]] = plan.buffer output "output0"
// CHECK: %[[Z:[a-z0-9]+]] = plan.buffer output "output1"
// CHECK-DAG: %[[POOL:[a-z0-9]+]] = plan.buffer temporary : memref<32xf32>
// CHECK-DAG: %[[COUNTER:[a-z0-9]+]] = plan.buffer state : memref<1xi32>
// CHECK: plan.launch {{.*}} writes(%[[Y]], %[[POOL]], %[[COUNTER]] :
// CHECK-NEXT: plan.launch {{.*}} writes(%[[Z]] :
func.func @main(%x: !x, %w: !w) -> (!y, !y) {
  %y = net.fusion %x, %w schedule(#global) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  %z = net.fusion %x, %w schedule(#cluster) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  return %y, %z : !y, !y
}
