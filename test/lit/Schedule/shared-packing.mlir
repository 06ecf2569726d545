// RUN: ferrule-opt %s --ferrule-lower=to=tile \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#stream = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// Two layers that pack one weight alike share the copy.
// CHECK: plan.sequence prepare
// CHECK: plan.launch @remap{{.*}} writes(%[[PACKED:[a-z0-9]+]] :
// CHECK: plan.sequence run
// CHECK-COUNT-2: plan.launch @contract{{.*}}, %[[PACKED]] :
func.func @main(%x: !x, %other: !x) -> (!y, !y) {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  %z = net.fusion %other, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y, %z : !y, !y
}
