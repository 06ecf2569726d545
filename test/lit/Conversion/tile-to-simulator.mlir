// RUN: ferrule-opt %s --tile-to-simulator | FileCheck %s --implicit-check-not='tile.' --implicit-check-not=nvvm

// A failed access names its place in the source.
// CHECK: llvm.mlir.global {{.*}}("tile-to-simulator.mlir:{{[0-9]+}}\00")

// CHECK-LABEL: llvm.func @ops(%arg0: !llvm.ptr)
tile.func @ops "generic" blocks 8 threads 64 cluster 4 shared 272 {
^bb0(%w: memref<64xf16, 1>, %counters: memref<8xi32, 1>):
  // CHECK: llvm.call @ferrule_sim_thread_id(
  %t = tile.thread_id
  // CHECK: llvm.call @ferrule_sim_block_id(
  %b = tile.block_id
  // CHECK: llvm.call @ferrule_sim_shared(
  %s = tile.shared at 16 : memref<64xf32, 3>
  // CHECK: llvm.call @ferrule_sim_cluster_map(
  %r = tile.cluster_map %s to %b : memref<64xf32, 3> -> memref<64xf32, 7>
  // CHECK: %[[WIDTH:.*]] = llvm.mlir.constant(8 : i32)
  // CHECK: %[[SIZE:.*]] = llvm.mlir.constant(64 : i64)
  // CHECK: llvm.call @ferrule_sim_access(%{{.*}}, %[[WIDTH]], %[[SIZE]], %{{.*}})
  // CHECK: llvm.load {{.*}} -> vector<8xi16>
  %v = tile.load invariant %w[%t] : memref<64xf16, 1> -> vector<8xf16>
  // CHECK: llvm.call @ferrule_sim_access(
  // CHECK: llvm.load {{.*}} -> f32
  %e = tile.load %s[%t] : memref<64xf32, 3> -> f32
  // CHECK: llvm.call @ferrule_sim_shuffle(
  %u = tile.shuffle %e xor 16
  // CHECK: llvm.call @ferrule_sim_access(
  // CHECK: llvm.store
  tile.store %u, %r[%t] : f32 -> memref<64xf32, 7>
  // CHECK: llvm.call @ferrule_sim_ticket(
  %n = tile.ticket %counters[%b] of 4 : memref<8xi32, 1>
  // CHECK: llvm.call @ferrule_sim_barrier(
  tile.barrier
  // CHECK: llvm.call @ferrule_sim_cluster_arrive(
  tile.cluster_arrive
  // CHECK: llvm.call @ferrule_sim_cluster_wait(
  tile.cluster_wait
  tile.pin
  // CHECK: llvm.call @ferrule_sim_grid_wait(
  tile.grid_wait
  // CHECK: llvm.call @ferrule_sim_grid_trigger(
  tile.grid_trigger

  %m = tile.shared at 0 : memref<1xi64, 3>
  %remote = tile.cluster_map %m to %b : memref<1xi64, 3> -> memref<1xi64, 7>
  // CHECK: llvm.call @ferrule_sim_mbarrier_init(
  tile.mbarrier_init %m count 1 : memref<1xi64, 3>
  // CHECK: llvm.call @ferrule_sim_mbarrier_expect(
  tile.mbarrier_expect %m bytes 256 : memref<1xi64, 3>
  // CHECK: llvm.call @ferrule_sim_access(
  // CHECK: llvm.call @ferrule_sim_store_async(
  tile.store_async %u, %r[%t] signals %remote : memref<64xf32, 7>, memref<1xi64, 7>
  // CHECK: llvm.call @ferrule_sim_mbarrier_wait(
  tile.mbarrier_wait %m parity %t : memref<1xi64, 3>
}

// CHECK-LABEL: llvm.func @arithmetic(
// CHECK: llvm.load {{.*}} -> i16
// CHECK: llvm.call @ferrule_sim_from_bf16
// CHECK: llvm.call @__nv_expf
// CHECK: llvm.call @ferrule_sim_to_bf16
// CHECK: llvm.store {{.*}} : i16
tile.func @arithmetic "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%x: memref<32xbf16, 1>):
  %t = tile.thread_id
  %0 = tile.load %x[%t] : memref<32xbf16, 1> -> bf16
  %1 = arith.extf %0 : bf16 to f32
  %2 = math.exp %1 : f32
  %3 = arith.truncf %2 : f32 to bf16
  tile.store %3, %x[%t] : bf16 -> memref<32xbf16, 1>
}
