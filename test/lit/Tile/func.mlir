// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK: tile.func @ops "generic" blocks 8 threads 64 cluster 4 shared 272 {
tile.func @ops "generic" blocks 8 threads 64 cluster 4 shared 272 {
^bb0(%w: memref<64xf16, 1>, %counters: memref<8xi32, 1>):
  // CHECK: tile.thread_id{{$}}
  %t = tile.thread_id
  // CHECK: tile.block_id{{$}}
  %b = tile.block_id
  // CHECK: tile.shared at 16 : memref<64xf32, 3>{{$}}
  %s = tile.shared at 16 : memref<64xf32, 3>
  // CHECK: tile.cluster_map %{{.*}} to %{{.*}} : memref<64xf32, 3> -> memref<64xf32, 7>{{$}}
  %r = tile.cluster_map %s to %b : memref<64xf32, 3> -> memref<64xf32, 7>
  // CHECK: tile.load invariant %{{.*}}[%{{.*}}] : memref<64xf16, 1> -> vector<8xf16>{{$}}
  %v = tile.load invariant %w[%t] : memref<64xf16, 1> -> vector<8xf16>
  // CHECK: tile.load %{{.*}}[%{{.*}}] : memref<64xf32, 3> -> f32{{$}}
  %e = tile.load %s[%t] : memref<64xf32, 3> -> f32
  // CHECK: tile.shuffle %{{.*}} xor 16{{$}}
  %u = tile.shuffle %e xor 16
  // CHECK: tile.store %{{.*}}, %{{.*}}[%{{.*}}] : f32 -> memref<64xf32, 7>{{$}}
  tile.store %u, %r[%t] : f32 -> memref<64xf32, 7>
  // CHECK: tile.ticket %{{.*}}[%{{.*}}] of 4 : memref<8xi32, 1>{{$}}
  %n = tile.ticket %counters[%b] of 4 : memref<8xi32, 1>
  // CHECK: tile.barrier{{$}}
  tile.barrier
  // CHECK: tile.cluster_arrive{{$}}
  tile.cluster_arrive
  // CHECK: tile.cluster_wait{{$}}
  tile.cluster_wait
  // CHECK: tile.grid_wait{{$}}
  tile.grid_wait
  // CHECK: tile.grid_trigger{{$}}
  tile.grid_trigger

  %m = tile.shared at 0 : memref<1xi64, 3>
  %remote = tile.cluster_map %m to %b : memref<1xi64, 3> -> memref<1xi64, 7>
  // CHECK: tile.mbarrier_init %{{.*}} count 1 : memref<1xi64, 3>{{$}}
  tile.mbarrier_init %m count 1 : memref<1xi64, 3>
  // CHECK: tile.mbarrier_expect %{{.*}} bytes 256 : memref<1xi64, 3>{{$}}
  tile.mbarrier_expect %m bytes 256 : memref<1xi64, 3>
  // CHECK: tile.store_async %{{.*}}, %{{.*}}[%{{.*}}] signals %{{.*}} : memref<64xf32, 7>, memref<1xi64, 7>{{$}}
  tile.store_async %u, %r[%t] signals %remote : memref<64xf32, 7>, memref<1xi64, 7>
  // CHECK: tile.mbarrier_wait %{{.*}} parity %{{.*}} : memref<1xi64, 3>{{$}}
  tile.mbarrier_wait %m parity %t : memref<1xi64, 3>
}
