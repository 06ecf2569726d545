// RUN: ferrule compile %s --emit ptx --random-weights -o - | FileCheck %s

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#stream = #tile.stream<channels = 4, positions = 4, lanes = 64, groups = 1, unroll = 1, exchange = global>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// All weights come before the wait, in one vector load through the read-only
// cache. The activations, and the pool that other blocks write, must bypass it.
// CHECK: .entry contract_softmax
// CHECK-NOT: {{(ld|st).global}}
// CHECK: ld.global.nc.v4
// CHECK-NOT: {{(ld|st).global}}
// CHECK: griddepcontrol.wait
// CHECK-NOT: ld.global.nc
// CHECK: atom.acq_rel.gpu
// CHECK-NOT: ld.global.nc
// CHECK: ld.global.{{[bfv]}}
// CHECK-NOT: ld.global.nc
func.func @main(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  return %y : !y
}
