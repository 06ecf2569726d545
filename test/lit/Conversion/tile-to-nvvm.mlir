// RUN: ferrule-opt %s --tile-to-nvvm | FileCheck %s --implicit-check-not='tile.' --implicit-check-not=unrealized

// `noalias` lets loads move above the wait, so only an invariant buffer has it.
// CHECK-LABEL: llvm.func @ops(
// CHECK-SAME: %arg0: !llvm.ptr<1> {llvm.noalias, llvm.readonly}, %arg1: !llvm.ptr<1>)
// CHECK-SAME: nvvm.cluster_dim = array<i32: 4, 1, 1>
// CHECK-SAME: nvvm.kernel
// CHECK-SAME: nvvm.reqntid = array<i32: 64, 1, 1>
tile.func @ops "generic" blocks 8 threads 64 cluster 4 shared 272 {
^bb0(%w: memref<64xf16, 1>, %counters: memref<8xi32, 1>):
  // CHECK: nvvm.read.ptx.sreg.tid.x
  %t = tile.thread_id
  // CHECK: nvvm.read.ptx.sreg.ctaid.x
  %b = tile.block_id
  // CHECK: llvm.mlir.addressof @shared_memory : !llvm.ptr<3>
  %s = tile.shared at 16 : memref<64xf32, 3>
  // CHECK: nvvm.mapa {{.*}} -> !llvm.ptr<7>
  %r = tile.cluster_map %s to %b : memref<64xf32, 3> -> memref<64xf32, 7>
  // CHECK: llvm.load %{{[0-9]+}} invariant {alignment = 16 : i64} : !llvm.ptr<1> -> vector<8xf16>
  %v = tile.load invariant %w[%t] : memref<64xf16, 1> -> vector<8xf16>
  // CHECK: llvm.load %{{[0-9]+}} {alignment = 4 : i64} : !llvm.ptr<3> -> f32
  %e = tile.load %s[%t] : memref<64xf32, 3> -> f32
  // CHECK: nvvm.shfl.sync bfly
  %u = tile.shuffle %e xor 16
  // CHECK: llvm.store {{.*}} : f32, !llvm.ptr<7>
  tile.store %u, %r[%t] : f32 -> memref<64xf32, 7>
  // CHECK: %[[LAST:.*]] = llvm.mlir.constant(3 : i32)
  // CHECK: llvm.inline_asm has_side_effects "atom.acq_rel.gpu.global.inc.u32 {{.*}}memory{{.*}}, %[[LAST]] :
  %n = tile.ticket %counters[%b] of 4 : memref<8xi32, 1>
  // CHECK: nvvm.barrier0
  tile.barrier
  // CHECK: nvvm.cluster.arrive.relaxed
  tile.cluster_arrive
  // CHECK: nvvm.cluster.wait
  tile.cluster_wait
  // CHECK: llvm.inline_asm has_side_effects {{.*}}"pmevent 15;"
  tile.pin
  // CHECK: nvvm.griddepcontrol wait
  tile.grid_wait
  // CHECK: nvvm.griddepcontrol launch_dependents
  tile.grid_trigger

  %m = tile.shared at 0 : memref<1xi64, 3>
  %remote = tile.cluster_map %m to %b : memref<1xi64, 3> -> memref<1xi64, 7>
  // CHECK: nvvm.mbarrier.init
  // CHECK: nvvm.fence.mbarrier.init
  tile.mbarrier_init %m count 1 : memref<1xi64, 3>
  // CHECK: llvm.inline_asm has_side_effects "mbarrier.arrive.expect_tx{{.*}}memory
  tile.mbarrier_expect %m bytes 256 : memref<1xi64, 3>
  // CHECK: llvm.inline_asm has_side_effects "st.async{{.*}}complete_tx{{.*}}memory
  tile.store_async %u, %r[%t] signals %remote : memref<64xf32, 7>, memref<1xi64, 7>
  // CHECK: llvm.inline_asm has_side_effects "{{.*}}mbarrier.try_wait.parity.acquire.cluster{{.*}}memory
  tile.mbarrier_wait cluster %m parity %t : memref<1xi64, 3>
  // CHECK: llvm.inline_asm has_side_effects "{{.*}}mbarrier.try_wait.parity.acquire.cta{{.*}}memory
  tile.mbarrier_wait %m parity %t : memref<1xi64, 3>
}

// CHECK-LABEL: llvm.func @arithmetic(
// CHECK-NOT: cluster_dim
// CHECK: llvm.fpext
// CHECK: llvm.call @__nv_expf
// CHECK: llvm.fptrunc
tile.func @arithmetic "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%x: memref<32xbf16, 1>):
  %t = tile.thread_id
  %0 = tile.load %x[%t] : memref<32xbf16, 1> -> bf16
  %1 = arith.extf %0 : bf16 to f32
  %2 = math.exp %1 : f32
  %3 = arith.truncf %2 : f32 to bf16
  tile.store %3, %x[%t] : bf16 -> memref<32xbf16, 1>
}

// Being only read is not enough: an earlier launch may write the buffer.
// CHECK-LABEL: llvm.func @only_read(%arg0: !llvm.ptr<1>, %arg1: !llvm.ptr<1>)
tile.func @only_read "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%x: memref<32xf32, 1>, %mixed: memref<32xf32, 1>):
  %t = tile.thread_id
  %0 = tile.load %x[%t] : memref<32xf32, 1> -> f32
  %1 = tile.load invariant %mixed[%t] : memref<32xf32, 1> -> f32
  %2 = tile.load %mixed[%t] : memref<32xf32, 1> -> f32
}
