// RUN: ferrule-opt %s --tile-generate | FileCheck %s

// Only the tensor that needs them gets offsets of 64 bits.
// CHECK-LABEL: tile.func @sum
// CHECK: %[[FAR:[0-9]+]] = tile.far_slice %arg0[{{.*}}] : memref<2147483656xf16, 1> -> memref<8xf16, 1>
// CHECK-NEXT: tile.load %[[FAR]]
// CHECK-NOT: tile.far_slice %arg1
// CHECK: tile.store {{.*}}, %arg1[
!x = tensor<268435457x8xf16>
tile.kernel @sum schedule(#tile.rows<threads = 256, lanes = 1, vector = 8>) invariant [] {
^bb0(%x: !x):
  %0 = net.reduce sum %x axes [1] : (!x) -> tensor<268435457xf16>
  net.yield %0 : tensor<268435457xf16>
}

// CHECK-LABEL: tile.func @narrow
// CHECK-NOT: i64
!y = tensor<1073741824xf16>
tile.kernel @narrow schedule(#tile.pointwise<threads = 256, vector = 8>) invariant [] {
^bb0(%x: !y):
  %0 = net.neg %x : !y
  net.yield %0 : !y
}
