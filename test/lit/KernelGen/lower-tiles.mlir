// RUN: ferrule-opt %s | ferrule-opt --tile-lower-blocks --mlir-print-local-scope | FileCheck %s

#mma = #tile.mma_layout<warpgroups = 1>
!acc = !tile.registers<64x16xf32, #mma>
!x = tensor<64x16xf32>

// Pointwise ops run only for the elements that are loaded, and a tile that lies
// within its tensor needs no condition.
// CHECK-LABEL: tile.func @whole
// CHECK-NOT: scf.if
// CHECK-COUNT-2: tile.load %arg0[{{.*}} -> vector<2xf32>
// CHECK-NOT: tile.load
// CHECK-COUNT-2: tile.store {{.*}} vector<2xf32>
// CHECK-NOT: tile.store
!half = !tile.registers<64x8xf32, #mma>
tile.func @whole "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x, %y: !x):
  %zero = arith.constant 0 : i32
  %negated = net.neg %x : !x
  %0 = tile.block.load %negated[%zero, %zero] : !x -> !acc
  %1 = tile.block.extract %0 [0, 8] : !acc -> !half
  tile.block.store %1 to %y[%zero, %zero] : !half -> !x
}

// A masked view leaves the first eight columns out, and the rows of a second
// block that lie beyond it.
// CHECK-LABEL: tile.func @masked
// CHECK: scf.if
// CHECK: tile.store
// CHECK: scf.if
// CHECK: tile.store
// CHECK-NOT: tile.store
tile.func @masked "tensor" blocks 2 threads 128 cluster 1 shared 0 {
^bb0(%y: tensor<100x8xf32>):
  %zero = arith.constant 0 : i32
  %height = arith.constant 64 : i32
  %block = tile.block_id
  %row = arith.muli %block, %height : i32
  %view = tile.view %y by affine_map<(i, j) -> (i, j - 8)> outside masked
      : tensor<100x8xf32> -> tensor<100x16xf32>
  %0 = tile.block.zeros : !acc
  tile.block.store %0 to %view[%row, %zero] : !acc -> tensor<100x16xf32>
}

// Four lanes share a row, and its total broadcasts with no further traffic.
// CHECK-LABEL: tile.func @rows "tensor" blocks 1 threads 128 cluster 1 shared 0
// CHECK-COUNT-2: tile.shuffle {{.*}} xor 1
// CHECK-COUNT-2: tile.shuffle {{.*}} xor 2
// CHECK-NOT: tile.shuffle
// CHECK-COUNT-8: arith.divf
!per_row = !tile.registers<64x1xf32, #mma>
tile.func @rows "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x, %y: !x):
  %zero = arith.constant 0 : i32
  %0 = tile.block.load %x[%zero, %zero] : !x -> !acc
  %1 = tile.block.reduce sum %0 along 1 : !acc -> !per_row
  %2 = tile.block.map %0, %1 : (!acc, !per_row) -> !acc {
  ^bb0(%i: i32, %j: i32, %element: f32, %total: f32):
    %share = arith.divf %element, %total : f32
    tile.yield %share : f32
  }
  tile.block.store %2 to %y[%zero, %zero] : !acc -> !x
}

// CHECK-LABEL: tile.func @converted
// CHECK-COUNT-4: tile.store {{.*}} vector<2xf32> -> memref<{{.*}}, 3>
// CHECK-NEXT: tile.barrier
// CHECK-COUNT-2: tile.load {{.*}}, 3> -> vector<4xf32>
// CHECK-COUNT-2: tile.store {{.*}} vector<4xf32> -> memref<1024xf32, 1>
#by_rows = affine_map<(thread, slot) -> (thread floordiv 2, thread mod 2 * 8 + slot)>
!by_rows = !tile.registers<64x16xf32, #tile.spread<threads = 128, registers = 8, map = #by_rows>>
!staging = !tile.shared<1x64x16xf32, #tile.linear<map = affine_map<(m, i, j) -> (i * 24 + j)>>>
tile.func @converted "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x, %y: !x):
  %zero = arith.constant 0 : i32
  %staging = tile.block.alloc : !staging
  %0 = tile.block.load %x[%zero, %zero] : !x -> !acc
  %1 = tile.block.convert %0 via %staging[%zero] : !acc, !staging -> !by_rows
  tile.block.store %1 to %y[%zero, %zero] : !by_rows -> !x
}
