// RUN: ferrule-opt %s --split-input-file --verify-diagnostics --tile-lower-blocks

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @team "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{has a tile for 128 threads, in a team of 256}}
  %0 = tile.block.zeros : !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @no_range "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{is used as an index, but has no known range}}
  %0 = tile.grid_size
  %1 = tile.block.load %x[%0, %0] : !x -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @other_threads "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{needs elements that other threads hold}}
  %0 = tile.block.extract %acc [0, 4] : !acc -> !tile.registers<64x8xf32, #tile.mma_layout<warpgroups = 1>>
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @too_early "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  // expected-error @+1 {{comes before tile.block.wait}}
  %0 = tile.block.load %x[%zero, %zero] : !x -> !acc
  tile.block.wait
}

// -----

!x = tensor<64x16xf16>
tile.func @buffer "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{cannot be used at block level}}
  %0 = tile.accumulator : memref<4xf32>
}

// -----

!x = tensor<64x16xf16>
tile.func @branch_result "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %true = arith.constant true
  // expected-error @+1 {{can give only tiles of f32}}
  %0 = scf.if %true -> i32 {
    scf.yield %zero : i32
  } else {
    scf.yield %zero : i32
  }
}

// -----

!x = tensor<64x16xf16>
!ints = !tile.registers<64x8xi64, #tile.mma_layout<warpgroups = 1>>
tile.func @carried_integers "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : i32
  %0 = tile.block.zeros : !ints
  // expected-error @+1 {{can carry only tiles of floats}}
  %1 = scf.for %i = %zero to %two step %two iter_args(%own = %0) -> !ints : i32 {
    scf.yield %own : !ints
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!wide = !tile.shared<64x8xf32, #tile.swizzled<bytes = 32>>
!wide_b = !tile.shared<16x8xf32, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @unrounded "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %0 = tile.block.alloc : !wide
  %1 = tile.block.alloc : !wide_b
  // expected-error @+1 {{needs tiles of tf32}}
  %2 = tile.block.mma %0, %1, %acc : !wide, !wide_b -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @padded_store "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %0 = tile.view %x by affine_map<(i, j) -> (i - 1, j)> outside zero : !x -> !x
  // expected-error @+1 {{cannot store through a view that pads}}
  tile.block.store %acc to %0[%zero, %zero] : !acc -> !x
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @lone_gather "tensor" blocks 1 threads 160 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 0 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{needs a warpgroup of producers}}
      tile.block.copy %x[%zero, %zero] to %tile : !x -> !a
    }
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @async_on_hopper "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{on a target with no wgmma}}
      tile.block.copy async %x[%zero, %zero] to %tile : !x -> !a
    }
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
module attributes {net.target = "sm_80"} {
tile.func @no_tma "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{needs TMA, which sm_80 lacks}}
      tile.block.copy %d[%zero, %zero] to %tile : !tile.descriptor -> !a
    }
  }
}
}

// -----

!x = tensor<64x16xf16>
module attributes {net.target = "sm_80"} {
tile.func @no_sharing "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{cannot share out registers on sm_80}}
  tile.specialize registers [232, 40] consumers 1 {
  } producers 0 {
  ^bb0(%team: i32):
  }
}
}
