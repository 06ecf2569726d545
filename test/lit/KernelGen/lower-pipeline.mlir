// RUN: ferrule-opt %s | ferrule-opt --tile-lower-blocks --mlir-print-local-scope | FileCheck %s

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x32xf16, #tile.swizzled<bytes = 64>>
!b = !tile.shared<16x32xf16, #tile.swizzled<bytes = 64>>
!stages = !tile.pipeline<2 of !a, !b>
!x = tensor<64x128xf16>
!w = tensor<16x128xf16>
!y = tensor<64x16xf16>
#coordinates = affine_map<(i, k) -> (k, i)>

// The boxes follow from the tiles, and the barriers' counts from their users: one
// thread fills a stage, and four warps release it.
// CHECK-LABEL: tile.func @copied "tensor" blocks 1 threads 160 cluster 1 shared 10272
// CHECK-SAME: <argument = 1, {{.*}} box = [32, 16]>, #tile.map<argument = 0, {{.*}} box = [32, 64]>
// CHECK: tile.mbarrier_init {{.*}} count 1
// CHECK: tile.mbarrier_init {{.*}} count 4
// CHECK-COUNT-2: tile.prefetch_map
// CHECK: tile.barrier
// CHECK: tile.grid_wait
//
// A step's products run on into the next, which then releases its stage.
// CHECK: scf.for
// CHECK: tile.mbarrier_wait
// CHECK: tile.wgmma_fence
// CHECK-COUNT-2: tile.wgmma %{{.*}} swizzle 64 panel 0
// CHECK: tile.wgmma_commit
// CHECK: tile.wgmma_wait {{.*}}pending 1
// CHECK: tile.mbarrier_arrive
// CHECK: tile.wgmma_wait {{.*}}pending 0
// CHECK: tile.mbarrier_arrive
// CHECK: tile.store {{.*}}, %arg2[
//
// The arrival announces the bytes of both copies.
// CHECK: tile.elect
// CHECK: tile.mbarrier_wait
// CHECK: tile.bulk_load map 0
// CHECK: tile.bulk_load map 1
// CHECK-NEXT: tile.mbarrier_expect {{.*}} bytes 5120
// CHECK-NOT: tile.mbarrier_arrive
tile.func @copied "tensor" blocks 1 threads 160 cluster 1 shared 0 {
^bb0(%x: !x, %w: !w, %y: !y):
  %zero = arith.constant 0 : i32
  %steps = arith.constant 4 : i32
  %depth = arith.constant 32 : i32
  %end = arith.constant 128 : i32
  %rows = tile.descriptor %x by #coordinates extents [128, 64] strides [1, 128] : !x
  %weights = tile.descriptor %w by #coordinates extents [128, 16] strides [1, 128] : !w
  %pipeline = tile.pipeline : !stages
  tile.specialize consumers 1 {
    %zeros = tile.block.zeros : !acc
    %sum = tile.consume %pipeline[%zero] count %steps carrying %zeros : !stages, !acc -> !acc {
    ^bb0(%step: i32, %a: !a, %b: !b, %addend: !acc):
      %0 = tile.block.mma %a, %b, %addend : !a, !b -> !acc
      tile.yield %0 : !acc
    }
    tile.block.store %sum to %y[%zero, %zero] : !acc -> !y
  } producers 0 {
  ^bb0(%team: i32):
    scf.for %k = %zero to %end step %depth : i32 {
      %step = arith.divui %k, %depth : i32
      tile.produce %pipeline[%step] : !stages {
      ^bb0(%a: !a, %b: !b):
        tile.block.copy %weights[%zero, %k] to %b : !tile.descriptor -> !b
        tile.block.copy %rows[%zero, %k] to %a : !tile.descriptor -> !a
      }
    }
  }
}

// Every thread that stores fences and arrives, and so does every thread that
// loads. A pipeline that is used once has no empty barriers.
// CHECK-LABEL: tile.func @by_threads
// CHECK-COUNT-2: tile.mbarrier_init {{.*}} count 128
// CHECK-NOT: tile.mbarrier_init
// CHECK: tile.mbarrier_wait
// CHECK: tile.load {{.*}}, 3>
// CHECK-NOT: tile.mbarrier_
// CHECK: } else {
// CHECK-NOT: tile.mbarrier_
// CHECK: tile.load %arg0[{{.*}} -> vector<8xf16>
// CHECK: tile.store {{.*}} vector<8xf16> -> memref<2048xf16, 3>
// CHECK: tile.async_fence
// CHECK-NEXT: tile.mbarrier_arrive
!whole = !tile.registers<64x32xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @by_threads "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x, %y: !x):
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %pipeline = tile.pipeline once : !tile.pipeline<2 of !a>
  tile.specialize consumers 1 {
    tile.consume %pipeline[%zero] count %one : !tile.pipeline<2 of !a> {
    ^bb0(%step: i32, %a: !a):
      %0 = tile.block.load %a : !a -> !whole
      tile.block.store %0 to %y[%zero, %zero] : !whole -> !x
      tile.yield
    }
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %pipeline[%zero] : !tile.pipeline<2 of !a> {
    ^bb0(%a: !a):
      tile.block.copy %x[%zero, %zero] to %a : !x -> !a
    }
  }
}
