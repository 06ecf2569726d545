// The ops of tensor-core kernels: as printed, on the GPU and on the simulator.
// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s
// RUN: ferrule-opt %s --tile-to-nvvm | FileCheck %s --check-prefix=GPU \
// RUN:   --implicit-check-not=' tile.' --implicit-check-not=unrealized
// RUN: ferrule-opt %s --tile-to-simulator | FileCheck %s --check-prefix=SIM \
// RUN:   --implicit-check-not=' tile.' --implicit-check-not=nvvm

#tiled = #tile.map<argument = 0, offset = 64, extents = [32, 100], strides = [1, 36], box = [8, 64]>
#windows = #tile.map<argument = 0, offset = 0, extents = [8, 50, 2], strides = [1, 8, 400], box = [8, 64], first = [-1], last = [47], steps = [2], tf32 = true>

// CHECK: tile.func @ops
// CHECK-SAME: maps = [#tile.map<argument = 0, offset = 64, extents = [32, 100], strides = [1, 36], box = [8, 64]>,
// CHECK-SAME: #tile.map<argument = 0, offset = 0, extents = [8, 50, 2], strides = [1, 8, 400], box = [8, 64], first = [-1], last = [47], steps = [2], tf32 = true>]
// CHECK-SAME: resident = 2

// Swizzles count from 1024 bytes. Maps follow the buffers, by value.
// GPU: llvm.mlir.global external @shared_memory() {{.*}}alignment = 1024
// GPU: llvm.func @ops(%arg0: !llvm.ptr<1>,
// GPU-SAME: %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant},
// GPU-SAME: %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant})
// GPU-SAME: nvvm.minctasm = 2
// GPU: llvm.alloca

// SIM: llvm.func @ops(%arg0: !llvm.ptr)
// SIM: llvm.alloca
tile.func @ops "tensor" blocks 2 threads 256 cluster 2 shared 6160
    attributes {maps = [#tiled, #windows], resident = 2 : i32} {
^bb0(%x: memref<4096xf32, 1>):
  %t = tile.thread_id
  // CHECK: tile.warp_id
  // GPU: nvvm.shfl.sync idx
  // SIM: @ferrule_sim_warp_id(
  %warp = tile.warp_id
  // CHECK: tile.elect
  // GPU: nvvm.elect.sync
  // SIM: @ferrule_sim_elect(
  %one = tile.elect
  // CHECK: tile.warp_barrier
  // GPU: nvvm.bar.warp.sync
  // SIM: @ferrule_sim_warp_barrier(
  tile.warp_barrier
  // CHECK: tile.group_barrier %{{.*}} threads 128
  // GPU: "bar.sync $0, 128;"
  // SIM: @ferrule_sim_group_barrier(
  tile.group_barrier %warp threads 128
  // CHECK: tile.set_registers to 40
  // GPU: "setmaxnreg.dec.sync.aligned.u32 40;"
  // SIM: @ferrule_sim_set_registers(
  tile.set_registers to 40
  // CHECK: tile.set_registers grow to 232
  // GPU: "setmaxnreg.inc.sync.aligned.u32 232;"
  // SIM: @ferrule_sim_set_registers(
  tile.set_registers grow to 232
  // CHECK: tile.load_if %{{.*}}, %{{.*}}[%{{.*}}]
  // GPU: "mov.b32 $0, 0; mov.b32 $1, 0; @$3 ld.global.v2.b32 {$0, $1}, [$2];"
  // SIM: llvm.select
  // SIM: @ferrule_sim_access(
  // SIM: llvm.select
  %v = tile.load_if %one, %x[%t] : memref<4096xf32, 1> -> vector<2xf32>
  // CHECK: tile.load_if %{{.*}}, %{{.*}}[%{{.*}}]
  // GPU: "mov.b32 $0, 0; @$2 ld.global.b32 {$0}, [$1];"
  // SIM: @ferrule_sim_access(
  %e = tile.load_if %one, %x[%t] : memref<4096xf32, 1> -> f32
  // CHECK: tile.round_to_tf32 %{{.*}}
  // GPU: "cvt.rn.tf32.f32 $0, $1;"
  // SIM: @ferrule_sim_round_to_tf32(
  %r = tile.round_to_tf32 %e

  %s = tile.shared at 0 : memref<1024xf32, 3>
  // CHECK: tile.slice %{{.*}}[%{{.*}}]
  // GPU: llvm.getelementptr {{.*}} -> !llvm.ptr<3>, f32
  // SIM: %[[STARTS:.*]] = llvm.mlir.constant(513 : i64)
  // SIM: @ferrule_sim_access({{.*}}, %[[STARTS]], 
  %box = tile.slice %s[%t] : memref<1024xf32, 3> -> memref<512xf32, 3>
  // SIM: @ferrule_sim_shared_store(
  tile.store %r, %box[%t] : f32 -> memref<512xf32, 3>
  // CHECK: tile.async_fence
  // GPU: "fence.proxy.async.shared::cta;"
  // SIM: @ferrule_sim_async_fence(
  tile.async_fence
  %m = tile.shared at 6144 : memref<1xi64, 3>
  %signal = tile.cluster_map %m to %t : memref<1xi64, 3> -> memref<1xi64, 7>
  // CHECK: tile.mbarrier_arrive %{{.*}}
  // GPU: "mbarrier.arrive.shared.b64
  // SIM: @ferrule_sim_mbarrier_arrive(
  tile.mbarrier_arrive %m : memref<1xi64, 3>
  // CHECK: tile.mbarrier_arrive %{{.*}}
  // GPU: "mbarrier.arrive.shared::cluster.b64
  // SIM: @ferrule_sim_mbarrier_arrive(
  tile.mbarrier_arrive %signal : memref<1xi64, 7>
  // CHECK: tile.mbarrier_wait cluster %{{.*}} parity %{{.*}}
  // SIM: @ferrule_sim_mbarrier_wait(
  tile.mbarrier_wait cluster %m parity %t : memref<1xi64, 3>

  // CHECK: tile.prefetch_map 1
  // GPU: "prefetch.tensormap [$0];", {{.*}} %arg2 :
  // SIM: @ferrule_sim_prefetch_map(
  tile.prefetch_map 1
  // CHECK: tile.bulk_load map 0[%{{.*}}, %{{.*}}] to %{{.*}} blocks 1 signals %{{.*}}
  // GPU: "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [$0], [$2, {$3, $4}], [$1];", {{.*}}memory{{.*}}, %arg1,
  // SIM: @ferrule_sim_bulk_load(
  tile.bulk_load map 0[%t, %t] to %box blocks 1 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
  // CHECK: tile.bulk_load map 1[%{{.*}}, %{{.*}}, %{{.*}}] offsets[%{{.*}}] to %{{.*}} blocks 2 signals %{{.*}}
  // GPU: "cp.async.bulk.tensor.3d.{{.*}}.im2col.{{.*}}.multicast::cluster [$0], [$2, {$3, $4, $5}], [$1], {$6}, 3;", {{.*}}, %arg2,
  // SIM: @ferrule_sim_bulk_load(
  tile.bulk_load map 1[%t, %t, %t] offsets[%t] to %box blocks 2 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
  // CHECK: tile.bulk_store %{{.*}} to map 0[%{{.*}}, %{{.*}}]
  // GPU: "cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [$1, {$2, $3}], [$0];"
  // GPU: "cp.async.bulk.commit_group;"
  // SIM: @ferrule_sim_bulk_store(
  tile.bulk_store %box to map 0[%t, %t] : memref<512xf32, 3>
  // CHECK: tile.bulk_wait 1
  // GPU: "cp.async.bulk.wait_group.read 1;"
  // SIM: @ferrule_sim_bulk_wait(
  tile.bulk_wait 1
  %far = tile.cluster_map %box to %t : memref<512xf32, 3> -> memref<512xf32, 7>
  // CHECK: tile.bulk_send %{{.*}} to %{{.*}} signals %{{.*}}
  // GPU: "cp.async.bulk.shared::cluster.shared::cta.{{.*}} [$1], [$0], 2048, [$2];"
  // SIM: @ferrule_sim_bulk_send(
  tile.bulk_send %box to %far signals %signal : memref<512xf32, 3>, memref<512xf32, 7>, memref<1xi64, 7>

  // CHECK: tile.accumulator
  %accumulators = tile.accumulator : memref<4xf32>
  %h = tile.shared at 4096 : memref<1024xbf16, 3>
  // CHECK: tile.wgmma_fence %{{.*}}
  // GPU: "wgmma.fence.sync.aligned;", "=f,=f,=f,=f,0,1,2,3,~{memory}"
  // SIM: @ferrule_sim_wgmma_fence(
  tile.wgmma_fence %accumulators : memref<4xf32>
  // CHECK: tile.wgmma %{{.*}}, %{{.*}} swizzle 32 panel 0, %{{.*}} swizzle 128 panel 0
  // GPU: "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {$0, $1, $2, $3}, $8, $9, 1, 1, 1;"
  // SIM: @ferrule_sim_wgmma(
  tile.wgmma %accumulators, %s swizzle 32 panel 0, %s swizzle 128 panel 0 : memref<4xf32>, memref<1024xf32, 3>, memref<1024xf32, 3>
  // CHECK: tile.wgmma %{{.*}}, %{{.*}} swizzle 32 panel 0, %{{.*}} swizzle 64 panel 1024
  // GPU: "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {$0, $1, $2, $3}, $8, $9, 1, 1, 1, 0, 1;"
  // SIM: @ferrule_sim_wgmma(
  tile.wgmma %accumulators, %h swizzle 32 panel 0, %h swizzle 64 panel 1024 : memref<4xf32>, memref<1024xbf16, 3>, memref<1024xbf16, 3>
  // CHECK: tile.wgmma_commit
  // GPU: "wgmma.commit_group.sync.aligned;"
  // SIM: @ferrule_sim_wgmma_commit(
  tile.wgmma_commit
  // CHECK: tile.wgmma_wait %{{.*}} pending 1
  // GPU: "wgmma.wait_group.sync.aligned 1;", "=f,=f,=f,=f,0,1,2,3,~{memory}"
  // SIM: @ferrule_sim_wgmma_wait(
  tile.wgmma_wait %accumulators pending 1 : memref<4xf32>
  // CHECK: tile.wgmma_wait %{{.*}} pending 0
  // GPU: "wgmma.wait_group.sync.aligned 0;", "=f,=f,=f,=f,0,1,2,3,~{memory}"
  // SIM: @ferrule_sim_wgmma_wait(
  tile.wgmma_wait %accumulators pending 0 : memref<4xf32>
}
