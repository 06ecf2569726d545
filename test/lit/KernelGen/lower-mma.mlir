// RUN: ferrule-opt %s --tile-lower-blocks | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: ferrule-opt %s --net-set-target=target=sm_80 --tile-lower-blocks \
// RUN:   | FileCheck %s --check-prefixes=CHECK,AMPERE --implicit-check-not=tile.wgmma

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!packed = !tile.registers<64x16xf16, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!turned = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32, transposed = true>>
!y = tensor<64x16xf16>

// The first result is rounded in pairs, and never leaves its registers.
// CHECK-LABEL: tile.func @from_registers
// HOPPER: tile.wgmma overwrites %
// HOPPER: tile.wgmma_wait {{.*}}pending 0
// AMPERE-COUNT-2: tile.load_matrices %
// AMPERE-COUNT-2: tile.mma
// CHECK-NOT: tile.store {{.*}}, 3>
// CHECK-COUNT-4: vector.bitcast {{.*}} vector<2xf16> to vector<1xf32>
// HOPPER: tile.wgmma_fence
// HOPPER: tile.wgmma_registers {{.*}} swizzle 32 panel 512
// HOPPER: tile.wgmma_wait {{.*}}pending 0
// AMPERE: tile.load_matrices transposed
// AMPERE-COUNT-2: tile.mma
tile.func @from_registers "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%y: !y):
  %zero = arith.constant 0 : i32
  %a = tile.block.alloc : !a
  %b = tile.block.alloc : !b
  %c = tile.block.alloc : !turned
  %zeros = tile.block.zeros : !acc
  %0 = tile.block.mma %a, %b, %zeros : !a, !b -> !acc
  %packed = tile.block.pack %0 : !acc -> !packed
  %1 = tile.block.mma %packed, %c, %zeros : !packed, !turned -> !acc
  tile.block.store %1 to %y[%zero, %zero] : !acc -> !y
}

// Products into the same accumulators share a fence and a commit.
// CHECK-LABEL: tile.func @in_place
// CHECK: tile.accumulator
// CHECK-NOT: tile.accumulator
// HOPPER: tile.wgmma_fence
// HOPPER-NOT: tile.wgmma_
// HOPPER: tile.wgmma overwrites %
// HOPPER-NOT: tile.wgmma_
// HOPPER: tile.wgmma %
// HOPPER: tile.wgmma_commit
// AMPERE-COUNT-4: tile.mma
tile.func @in_place "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%y: !y):
  %zero = arith.constant 0 : i32
  %a = tile.block.alloc : !a
  %b = tile.block.alloc : !b
  %zeros = tile.block.zeros : !acc
  %0 = tile.block.mma %a, %b, %zeros : !a, !b -> !acc
  %1 = tile.block.mma %a, %b, %0 : !a, !b -> !acc
  tile.block.store %1 to %y[%zero, %zero] : !acc -> !y
}

// CHECK-LABEL: tile.func @strict
// CHECK-NOT: {{tile.wgmma|tile.mma|tf32}}
// CHECK-COUNT-32: math.fma
// CHECK-NOT: {{tile.wgmma|tile.mma|tf32}}
!wide_a = !tile.shared<64x8xf32, #tile.swizzled<bytes = 32>>
!wide_b = !tile.shared<16x8xf32, #tile.swizzled<bytes = 32>>
tile.func @strict "tiled" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%y: !y):
  %zero = arith.constant 0 : i32
  %a = tile.block.alloc : !wide_a
  %b = tile.block.alloc : !wide_b
  %zeros = tile.block.zeros : !acc
  %0 = tile.block.mma strict %a, %b, %zeros : !wide_a, !wide_b -> !acc
  tile.block.store %0 to %y[%zero, %zero] : !acc -> !y
}
