// RUN: ferrule-opt %s --ferrule-lower=to=thread | FileCheck %s
// RUN: ferrule-opt %s --ferrule-lower=to=nvvm | FileCheck %s --check-prefix=GPU

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#stream = #tile.stream<channels = 4, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none, stashed = 2>
!x = tensor<4x96xf32>
!w = tensor<8x96xf32>
!y = tensor<4x8xf32>

// The weights of all three steps are on their way before the wait.
// CHECK: tile.func @contract
// CHECK: tile.load invariant {{.*}} -> vector<4xf32>
// CHECK-COUNT-2: tile.copy_async
// CHECK: tile.grid_wait
// CHECK-NOT: tile.load invariant
// CHECK: tile.copy_wait
// CHECK-COUNT-2: tile.load {{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load invariant
// CHECK: plan.program

// The copies do not cost the loads their read-only cache.
// GPU: llvm.func @contract{{.*}}llvm.noalias, llvm.readonly
func.func @main(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [96] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}
