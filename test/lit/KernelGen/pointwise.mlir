// RUN: ferrule-opt %s --tile-generate \
// RUN:   | FileCheck %s --implicit-check-not=tile.load --implicit-check-not=tile.store --implicit-check-not=scf.if

!v = tensor<256xf32>
!h = tensor<256xf16>
!m = tensor<16x16xf32>
!c = tensor<256xi1>

// CHECK-LABEL: tile.func @vectors
// CHECK-SAME: "generic" blocks 2 threads 32 cluster 1 shared 0
// CHECK-DAG: tile.load %arg0{{.*}} -> vector<4xf32>
// CHECK-DAG: tile.load invariant %arg1{{.*}} -> vector<4xf32>
// CHECK: tile.store {{.*}} : vector<4xf32>
tile.kernel @vectors schedule(#tile.pointwise<threads = 32, vector = 4>) invariant [1] {
^bb0(%x: !v, %w: !v):
  %0 = net.add %x, %w : (!v, !v) -> !v
  net.yield %0 : !v
}

// Nothing is rounded between two ops.
// CHECK-LABEL: tile.func @halves
// CHECK: tile.load {{.*}} -> vector<8xf16>
// CHECK: %[[E:[a-z0-9_]+]] = math.exp %{{.*}} : f32
// CHECK: math.sin %[[E]] : f32
// CHECK: tile.store {{.*}} : vector<8xf16>
tile.kernel @halves schedule(#tile.pointwise<threads = 32, vector = 8>) invariant [] {
^bb0(%x: !h):
  %0 = net.exp %x : !h
  %1 = net.sin %0 : !h
  net.yield %1 : !h
}

// CHECK-LABEL: tile.func @cast_rounds
// CHECK: tile.load
// CHECK: %[[NARROW:[a-z0-9_]+]] = arith.truncf
// CHECK: %[[WIDE:[a-z0-9_]+]] = arith.extf %[[NARROW]]
// CHECK: tile.store %[[WIDE]]
tile.kernel @cast_rounds schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: !v):
  %0 = net.cast %x : (!v) -> !h
  %1 = net.cast %0 : (!h) -> !v
  net.yield %1 : !v
}

// CHECK-LABEL: tile.func @transposed_reads
// CHECK-COUNT-4: tile.load {{.*}} -> f32
// CHECK: tile.store {{.*}} : vector<4xf32>
tile.kernel @transposed_reads schedule(#tile.pointwise<threads = 32, vector = 4>) invariant [] {
^bb0(%x: !m):
  %0 = net.transpose %x order [1, 0] : (!m) -> !m
  net.yield %0 : !m
}

// CHECK-LABEL: tile.func @conditions_are_bytes
// CHECK: tile.load
// CHECK: tile.store {{.*}} : vector<4xi8> -> memref<256xi8, 1>
tile.kernel @conditions_are_bytes schedule(#tile.pointwise<threads = 32, vector = 4>) invariant [] {
^bb0(%x: !v):
  %0 = net.cast %x : (!v) -> !c
  net.yield %0 : !c
}

// Spare threads read a valid element, and write nothing.
// CHECK-LABEL: tile.func @partial_block
// CHECK-SAME: blocks 2 threads 32
// CHECK: %[[INSIDE:[a-z0-9_]+]] = arith.cmpi ult, %{{.*}}, %c33_i32
// CHECK: %[[SAFE:[a-z0-9_]+]] = arith.select %[[INSIDE]]
// CHECK: tile.load %arg0[%[[SAFE]]]
// CHECK: scf.if %[[INSIDE]]
// CHECK: tile.store
tile.kernel @partial_block schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: tensor<33xf32>):
  %0 = net.neg %x : tensor<33xf32>
  net.yield %0 : tensor<33xf32>
}
