// The copies and products of single warps: as printed, on the GPU and on the simulator.
// RUN: ferrule-opt %s --verify-roundtrip | FileCheck %s
// RUN: ferrule-opt %s --tile-to-nvvm | FileCheck %s --check-prefix=GPU \
// RUN:   --implicit-check-not=' tile.' --implicit-check-not=unrealized \
// RUN:   --implicit-check-not=elect.sync --implicit-check-not=try_wait
// RUN: ferrule-opt %s --tile-to-simulator | FileCheck %s --check-prefix=SIM \
// RUN:   --implicit-check-not=' tile.' --implicit-check-not=nvvm

module attributes {net.target = "sm_80"} {
  // GPU: llvm.func @ops(
  // SIM: llvm.func @ops(
  tile.func @ops "tensor" blocks 1 threads 128 cluster 1 shared 4104 {
  ^bb0(%x: memref<4096xf16, 1>):
    %t = tile.thread_id
    %one = tile.elect
    %s = tile.shared at 0 : memref<2048xf16, 3>
    %m = tile.shared at 4096 : memref<1xi64, 3>
    // CHECK: tile.prefetch %arg0[
    // GPU: "prefetch.global.L2 [$0];"
    // SIM: llvm.call @ferrule_sim_prefetch(
    tile.prefetch %x[%t] : memref<4096xf16, 1>
    // CHECK: tile.copy_async %{{.*}}, %arg0[%{{.*}}] to %{{.*}}[
    // GPU: "cp.async.cg.shared.global [$0], [$1], 16, $2;", {{.*}}memory
    // SIM: llvm.call @ferrule_sim_copy_async(
    tile.copy_async %one, %x[%t] to %s[%t] : memref<4096xf16, 1>, memref<2048xf16, 3>
    // CHECK: tile.copy_arrive
    // GPU: "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];"
    // SIM: llvm.call @ferrule_sim_copy_arrive(
    tile.copy_arrive %m : memref<1xi64, 3>
    // GPU: mbarrier.test_wait.parity
    tile.mbarrier_wait %m parity %t : memref<1xi64, 3>
    // CHECK: tile.copy_wait
    // GPU: "cp.async.wait_all;"
    // SIM: llvm.call @ferrule_sim_copy_wait(
    tile.copy_wait
    // CHECK: tile.load_matrices %
    // GPU: "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];"
    // SIM: llvm.call @ferrule_sim_load_matrices(
    %rows = tile.load_matrices %s[%t] : memref<2048xf16, 3> -> vector<4xi32>
    // CHECK: tile.load_matrices transposed %
    // GPU: "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
    // SIM: llvm.call @ferrule_sim_load_matrices(
    %columns = tile.load_matrices transposed %s[%t] : memref<2048xf16, 3> -> vector<4xi32>
    %accumulators = tile.accumulator : memref<4xf32>
    // CHECK: tile.mma {{.*}} of f16
    // GPU: "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$8, $9, $10, $11}, {$12, $13}, {$0, $1, $2, $3};"
    // SIM: llvm.call @ferrule_sim_mma(
    tile.mma %accumulators, %t, %t, %t, %t, %t, %t of f16 : memref<4xf32>
    // GPU: "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
    tile.mma %accumulators, %t, %t, %t, %t, %t, %t of bf16 : memref<4xf32>
    // GPU: "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
    tile.mma %accumulators, %t, %t, %t, %t, %t, %t of f32 : memref<4xf32>
  }
}
