// RUN: ferrule-opt %s --ferrule-lower=to=thread | FileCheck %s

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#stream = #tile.stream<channels = 4, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// In each of two steps, the weights of four channels take one 16-byte load.
// CHECK: tile.func @contract
// CHECK-NOT: tile.load
// CHECK: tile.load invariant {{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load invariant
// CHECK: tile.grid_wait
// CHECK: tile.load invariant {{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load invariant
// CHECK: plan.program
func.func @main(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}
