// RUN: ferrule-opt %s --tile-generate \
// RUN:   | FileCheck %s --implicit-check-not=tile.shuffle --implicit-check-not=tile.barrier

!x = tensor<32x256xf32>
!y = tensor<32xf32>

// CHECK-LABEL: tile.func @one_thread
// CHECK-SAME: blocks 1 threads 32 cluster 1 shared 0
// CHECK: scf.for
// CHECK: tile.load {{.*}} -> vector<4xf32>
// CHECK: tile.store
tile.kernel @one_thread schedule(#tile.rows<threads = 32, lanes = 1, vector = 4>) invariant [] {
^bb0(%x: !x):
  %0 = net.reduce sum %x axes [1] : (!x) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @part_of_a_warp
// CHECK-SAME: blocks 4 threads 32 cluster 1 shared 0
// CHECK-DAG: tile.shuffle {{.*}} xor 2
// CHECK-DAG: tile.shuffle {{.*}} xor 1
// CHECK: scf.if
// CHECK: tile.store
tile.kernel @part_of_a_warp schedule(#tile.rows<threads = 32, lanes = 4, vector = 1>) invariant [] {
^bb0(%x: !x):
  %0 = net.reduce sum %x axes [1] : (!x) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @two_warps
// CHECK-SAME: blocks 32 threads 64
// CHECK-COUNT-5: tile.shuffle
// CHECK: tile.store {{.*}}, 3>
// CHECK: tile.barrier
// CHECK: tile.load {{.*}}, 3>
// CHECK: tile.store {{.*}}, 1>
tile.kernel @two_warps schedule(#tile.rows<threads = 64, lanes = 64, vector = 1>) invariant [] {
^bb0(%x: !x):
  %0 = net.reduce sum %x axes [1] : (!x) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @row_stays_in_registers
// CHECK-COUNT-2: tile.load %arg0{{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load
// CHECK-COUNT-5: tile.shuffle
// CHECK-NOT: tile.load
// CHECK: math.exp
// CHECK-NOT: tile.load
// CHECK-COUNT-5: tile.shuffle
// CHECK-NOT: tile.load
// CHECK: tile.store {{.*}} : vector<4xf32>
tile.kernel @row_stays_in_registers schedule(#tile.rows<threads = 32, lanes = 32, vector = 8>) invariant [] {
^bb0(%x: !x):
  %0 = net.softmax %x axes [1] : (!x) -> !x
  net.yield %0 : !x
}

// CHECK-LABEL: tile.func @several_rows
// CHECK-SAME: blocks 2 threads 32
// CHECK: scf.for
// CHECK-COUNT-8: tile.load {{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load {{.*}} -> f32
// CHECK: tile.store {{.*}}vector<4xf32>
tile.kernel @several_rows
    schedule(#tile.rows<threads = 32, lanes = 1, vector = 1, across = true, rows = 4>) invariant [] {
^bb0(%x: !x):
  %0 = net.reduce sum %x axes [0] : (!x) -> tensor<256xf32>
  net.yield %0 : tensor<256xf32>
}

// The block that arrives last joins the parts.
// CHECK-LABEL: tile.func @split
// CHECK-SAME: blocks 3 threads 32
// CHECK: tile.barrier
// CHECK: tile.ticket {{.*}} of 3
// CHECK: tile.barrier
// CHECK: scf.if
// CHECK-COUNT-3: tile.load
// CHECK: tile.store
tile.kernel @split schedule(#tile.rows<threads = 32, lanes = 1, vector = 4, split = 3>) invariant [] {
^bb0(%x: tensor<4000xf32>):
  %0 = net.reduce sum %x axes [0] : (tensor<4000xf32>) -> tensor<f32>
  net.yield %0 : tensor<f32>
}
