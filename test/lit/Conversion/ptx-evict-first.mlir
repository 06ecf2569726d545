// RUN: ferrule compile %s --emit ptx -o - | FileCheck %s

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#stream = #tile.stream<channels = 4, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none, stashed = 1>
#gemm = #tile.gemm<rows = 64, columns = 64, depth = 32, stages = 2, consumers = 1, drain = direct>
!x = tensor<4x64xf32>
!w = tensor<64x64xf32>

// Loads, `cp.async` and TMA take the policy for the weights, and only for them.
// CHECK: .entry contract
// CHECK: createpolicy.fractional.L2::evict_first
// CHECK: ld.global.nc.L2::cache_hint.v4
// CHECK: cp.async.cg.shared.global.L2::cache_hint
// CHECK: griddepcontrol.wait
// CHECK-NOT: cache_hint
// CHECK: .entry contract
// CHECK: cp.async.bulk.tensor{{.*}}bytes.L2::cache_hint
// CHECK: griddepcontrol.wait
// CHECK: cp.async.bulk.tensor{{.*}}bytes [
func.func @main(%x: !x) -> !x {
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.fusion %x, %v schedule(#stream) {tile.evict_first = array<i64: 1>} : (!x, !w) -> !x {
  ^bb0(%a: !x, %b: !w):
    %y = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !x
    net.yield %y : !x
  }
  %1 = net.fusion %0, %w schedule(#gemm) {tile.evict_first = array<i64: 1>} : (!x, !w) -> !x {
  ^bb0(%a: !x, %b: !w):
    %y = net.contract %a by #lhs, %b by #rhs over [64] precision tf32 : (!x, !w) -> !x
    net.yield %y : !x
  }
  return %1 : !x
}
