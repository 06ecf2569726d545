// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=tile.bulk_ --implicit-check-not=tile.grid_wait

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#plain = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct>
#gather = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true>
#strict = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct, strict = true>
#bulk = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = bulk>
#multicast = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct, multicast = 2>
#split = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct, split = 2>
#kept = #tile.gemm<rows = 64, columns = 16, depth = 8, stages = 4, consumers = 1, drain = direct, limit = 1>
!x = tensor<256x32xf32>
!w = tensor<16x32xf32>
!y = tensor<256x16xf32>

// Only the weights start before the wait. They have 512 bytes a stage.
// CHECK-LABEL: tile.func @early_weights "tensor" blocks 4
// CHECK: tile.bulk_load map 0
// CHECK: tile.mbarrier_announce {{.*}} bytes 512
// CHECK: tile.grid_wait
// CHECK: tile.mbarrier_wait
// CHECK: tile.wgmma_fence
// CHECK: tile.wgmma %
// CHECK: tile.wgmma_commit
// CHECK: tile.wgmma_wait {{.*}}pending 1
// CHECK: tile.mbarrier_arrive
// CHECK: tile.wgmma_wait {{.*}}pending 0
// CHECK: tile.store {{.*}}, %arg2[
// CHECK: } else {
// CHECK: tile.mbarrier_wait
// CHECK: tile.bulk_load map 0
// CHECK: tile.bulk_load map 1
tile.kernel @early_weights schedule(#plain) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @run_time_weights
// CHECK: tile.grid_wait
// CHECK: tile.bulk_load map 0
// CHECK: tile.bulk_load map 1
tile.kernel @run_time_weights schedule(#plain) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// From its second use on, a stage expects only the activations' bytes.
// CHECK-LABEL: tile.func @kept_weights "tensor" blocks 1
// CHECK: tile.grid_wait
// CHECK: tile.bulk_load map 0
// CHECK: tile.mbarrier_announce {{.*}} bytes 512
// CHECK-NEXT: }
// CHECK: tile.bulk_load map 1
// CHECK: tile.mbarrier_expect {{.*}} bytes 2048
tile.kernel @kept_weights schedule(#kept) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// Loads come before the wait for the stage. Each thread fences and arrives.
// CHECK-LABEL: tile.func @gather
// CHECK-NOT: #tile.map
// CHECK: tile.mbarrier_init {{.*}} count 128
// CHECK: tile.grid_wait
// CHECK: tile.load %arg0[
// CHECK: tile.mbarrier_wait
// CHECK: tile.round_to_tf32
// CHECK: tile.store {{.*}}, 3>
// CHECK: tile.async_fence
// CHECK-NOT: scf.if
// CHECK: tile.mbarrier_arrive
tile.kernel @gather schedule(#gather) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @strict "tiled"
// CHECK-NOT: {{tf32|wgmma}}
// CHECK: tile.grid_wait
// CHECK-NOT: {{tf32|wgmma}}
// CHECK: math.fma
// CHECK-NOT: {{tf32|wgmma}}
// CHECK-COUNT-2: tile.bulk_load
tile.kernel @strict schedule(#strict) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// The bias is loaded ahead of the main loop, and shared.
// CHECK-LABEL: tile.func @bulk_drain
// CHECK: tile.grid_wait
// CHECK: tile.load %arg2[
// CHECK: tile.group_barrier {{.*}} threads 128
// CHECK: tile.wgmma_wait {{.*}}pending 0
// CHECK-NOT: %arg{{[23]}}[
// CHECK: tile.async_fence
// CHECK: tile.warp_barrier
// CHECK: tile.bulk_store {{.*}} to map 0
// CHECK: tile.bulk_wait 0
// CHECK-COUNT-2: tile.bulk_load
tile.kernel @bulk_drain schedule(#bulk) invariant [] {
^bb0(%x: !x, %w: !w, %b: tensor<16xf32>):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  %1 = net.add %0, %b : (!y, tensor<16xf32>) -> !y
  net.yield %1 : !y
}

// A block with four tiles of the same columns loads an invariant bias once,
// before the wait.
// CHECK-LABEL: tile.func @kept_bias "tensor" blocks 1
// CHECK: tile.load invariant %arg2[
// CHECK: tile.group_barrier
// CHECK: tile.bulk_load map 0
// CHECK: tile.grid_wait
// CHECK-NOT: {{tile.group_barrier|%arg2\[}}
// CHECK: tile.bulk_load map 1
tile.kernel @kept_bias schedule(#kept) invariant [1, 2] {
^bb0(%x: !x, %w: !w, %b: tensor<16xf32>):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  %1 = net.add %0, %b : (!y, tensor<16xf32>) -> !y
  net.yield %1 : !y
}

// Four tiles of different columns have all their biases loaded there too.
// CHECK-LABEL: tile.func @preloaded_biases "tensor" blocks 1
// CHECK-COUNT-4: tile.load invariant %arg2[
// CHECK: tile.group_barrier
// CHECK: tile.bulk_load map 0
// CHECK: tile.grid_wait
// CHECK-NOT: {{tile.group_barrier|%arg2\[}}
// CHECK-COUNT-2: tile.bulk_load
tile.kernel @preloaded_biases schedule(#kept) invariant [1, 2] {
^bb0(%x: tensor<64x32xf32>, %w: tensor<64x32xf32>, %b: tensor<64xf32>):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (tensor<64x32xf32>, tensor<64x32xf32>) -> tensor<64x64xf32>
  %1 = net.add %0, %b : (tensor<64x64xf32>, tensor<64xf32>) -> tensor<64x64xf32>
  net.yield %1 : tensor<64x64xf32>
}

// Each block copies half the weights for both. The producer stays until the
// other block's last releases have landed.
// CHECK-LABEL: tile.func @multicast {{.*}} cluster 2
// CHECK-SAME: <argument = 1, {{.*}} box = [8, 8]
// CHECK: tile.cluster_wait
// CHECK: tile.grid_wait
// CHECK: tile.mbarrier_arrive {{.*}}, 7>
// CHECK: tile.bulk_load map 0{{.*}} blocks 2
// CHECK: tile.bulk_load map 1{{.*}} blocks 1
// CHECK: scf.for
// CHECK: tile.mbarrier_wait
tile.kernel @multicast schedule(#multicast) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  net.yield %0 : !y
}

// The epilogue sees whole sums, and both roles pass two cluster barriers.
// CHECK-LABEL: tile.func @split "tensor" blocks 8 {{.*}} cluster 2
// CHECK: tile.grid_wait
// CHECK: tile.cluster_wait
// CHECK: tile.async_fence
// CHECK: tile.bulk_send
// CHECK: tile.mbarrier_wait
// CHECK: tile.cluster_arrive
// CHECK: math.tanh
// CHECK: tile.cluster_wait
// CHECK-COUNT-2: tile.bulk_load
// CHECK-COUNT-2: tile.cluster_wait
tile.kernel @split schedule(#split) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
  %1 = net.tanh %0 : !y
  net.yield %1 : !y
}
