// RUN: ferrule-opt %s --tile-generate \
// RUN:   | FileCheck %s --implicit-check-not=tile.cluster_ --implicit-check-not=tile.ticket \
// RUN:     --implicit-check-not=tile.mbarrier_ --implicit-check-not=tile.store_async

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#none = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none>
#cluster = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = cluster>
#global = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = global>
#one_block = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 4, unroll = 1, exchange = cluster>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// CHECK-LABEL: tile.func @no_row_op
// CHECK-SAME: "stream" blocks 4 threads 32 cluster 1
// CHECK: math.fma
// CHECK: tile.shuffle
// CHECK: tile.store {{.*}}, 3>
// CHECK: tile.barrier
// CHECK: tile.store %{{.*}}, %arg2[
tile.kernel @no_row_op schedule(#none) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  net.yield %0 : !y
}

// The cluster's barrier shows that the leader has set up its transaction
// barrier, and that one that all 32 floats are in the pool.
// CHECK-LABEL: tile.func @cluster
// CHECK-SAME: blocks 4 threads 32 cluster 4
// CHECK: scf.if
// CHECK-NEXT: tile.mbarrier_init %[[FULL:[a-z0-9]+]] count 1
// CHECK: tile.cluster_arrive
// CHECK: tile.cluster_wait
// CHECK: tile.mbarrier_expect %[[FULL]] bytes 128
// CHECK: %[[LEADER:[a-z0-9_]+]] = tile.cluster_map %[[POOL:[a-z0-9]+]] to
// CHECK: %[[SIGNAL:[a-z0-9_]+]] = tile.cluster_map %[[FULL]] to
// CHECK: tile.store_async %{{.*}}, %[[LEADER]][{{.*}}] signals %[[SIGNAL]]
// CHECK: scf.if
// CHECK: tile.mbarrier_wait cluster %[[FULL]]
// CHECK: tile.load %[[POOL]][
// CHECK: math.exp
// CHECK: tile.store %{{.*}}, %arg2[
tile.kernel @cluster schedule(#cluster) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}

// One thread draws the ticket, between two barriers. The pool is not invariant.
// CHECK-LABEL: tile.func @global
// CHECK-SAME: blocks 4 threads 32 cluster 1
// CHECK-NEXT: %arg3: memref<32xf32, 1>, %arg4: memref<1xi32, 1>
// CHECK: tile.store %{{.*}}, %arg3[
// CHECK: tile.barrier
// CHECK: scf.if
// CHECK: tile.ticket %arg4[{{.*}}] of 4
// CHECK: tile.barrier
// CHECK: scf.if
// CHECK: tile.load %arg3[
// CHECK: math.exp
// CHECK: tile.store %{{.*}}, %arg2[
tile.kernel @global schedule(#global) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}

// CHECK-LABEL: tile.func @one_block
// CHECK-SAME: blocks 1 threads 128 cluster 1
// CHECK-COUNT-2: tile.barrier
// CHECK: math.exp
tile.kernel @one_block schedule(#one_block) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}
