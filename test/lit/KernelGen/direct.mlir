// RUN: ferrule-opt %s --tile-generate \
// RUN:   | FileCheck %s --implicit-check-not=tile.shuffle --implicit-check-not=tile.barrier --implicit-check-not=math.fma

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!x = tensor<8x64xf32>
!w = tensor<32x64xf32>
!y = tensor<8x32xf32>

// A pass takes four depths of four channels.
// CHECK-LABEL: tile.func @tile
// CHECK-SAME: "generic" blocks 2 threads 32 cluster 1 shared 0
// CHECK: scf.for
// CHECK-DAG: tile.load invariant %arg1{{.*}} -> vector<4xf32>
// CHECK-DAG: tile.load %arg0{{.*}} -> vector<4xf32>
// CHECK-COUNT-16: math.fma
// CHECK: scf.yield
// CHECK-COUNT-4: math.tanh
// CHECK: tile.store {{.*}} : vector<4xf32>
tile.kernel @tile schedule(#tile.direct<threads = 32, channels = 4, positions = 1>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.tanh %0 : !y
  net.yield %1 : !y
}
