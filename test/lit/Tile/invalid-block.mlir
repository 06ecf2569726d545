// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs rows and columns}}
!bad = !tile.registers<64xf32, #tile.mma_layout<warpgroups = 1>>

// -----

// expected-error @+1 {{registers hold f32, i32, i64 or i1}}
!bad = !tile.registers<64x8xf16, #tile.mma_layout<warpgroups = 1>>

// -----

// expected-error @+1 {{a multiple of 64 rows for each warpgroup}}
!bad = !tile.registers<64x8xf32, #tile.mma_layout<warpgroups = 2>>

// -----

// expected-error @+1 {{is not a register layout}}
!bad = !tile.registers<64x8xf32, #tile.swizzled<bytes = 32>>

// -----

// expected-error @+1 {{needs a map from a thread and one of up to 512 registers}}
!bad = !tile.registers<8x8xf32, #tile.spread<threads = 32, registers = 2, map = affine_map<(t, r) -> (t)>>>

// -----

// expected-error @+1 {{a shared tile needs rows and columns}}
!bad = !tile.shared<0x16xf16, #tile.swizzled<bytes = 32>>

// -----

// expected-error @+1 {{a shared tile holds f32, tf32, f16, bf16, i32 or bytes}}
!bad = !tile.shared<8x8xi64, #tile.swizzled<bytes = 32>>

// -----

// expected-error @+1 {{is not a shared-memory layout}}
!bad = !tile.shared<8x8xf32, #tile.swizzled<bytes = 48>>

// -----

// expected-error @+1 {{a pipeline has 1 to 16 stages}}
!bad = !tile.pipeline<0 of !tile.shared<8x8xf32, #tile.swizzled<bytes = 32>>>

// -----

// expected-error @+1 {{a pipeline's stage holds shared tiles}}
!bad = !tile.pipeline<2 of f32>

// -----

// expected-error @+1 {{lowering gives it its tensor maps and its shared memory}}
tile.func @allocated "tensor" blocks 1 threads 128 cluster 1 shared 16 {
^bb0(%x: tensor<8xf32>):
}

// -----

!x = tensor<64x16xf16>
tile.func @ragged_panel "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs whole panels of a multiple of 8 lines}}
  %0 = tile.block.alloc : !tile.shared<8x24xf16, #tile.swizzled<bytes = 32>>
}

// -----

!x = tensor<64x16xf16>
tile.func @linear_rank "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs a map from an index to an offset}}
  %0 = tile.block.alloc : !tile.shared<8x8xf32, #tile.linear<map = affine_map<(i) -> (i)>>>
}

// -----

!x = tensor<64x16xf16>
tile.func @view_rank "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{expects a map from 2 indices to 2}}
  %0 = tile.view %x by affine_map<(i) -> (i, i)> : !x -> !x
}

// -----

!x = tensor<64x16xf16>
tile.func @pad_view "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %0 = tile.view %x by affine_map<(i, j) -> (i, j)> : !x -> !x
  // expected-error @+1 {{cannot pad another view}}
  %1 = tile.view %0 by affine_map<(i, j) -> (i, j)> outside zero : !x -> !x
}

// -----

!x = tensor<64x16xf16>
tile.func @describe_computed "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %0 = net.neg %x : !x
  // expected-error @+1 {{describes only an argument}}
  %1 = tile.descriptor %0 by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
}

// -----

!x = tensor<64x16xf16>
tile.func @coordinates "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs a map to 2 coordinates}}
  %0 = tile.descriptor %x by affine_map<(i, j) -> (j)> extents [16, 64] strides [1, 16] : !x
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @window_corner "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %a = tile.block.alloc : !a
  // expected-error @+1 {{needs 2 indices, got 1}}
  %0 = tile.block.window %a[%zero] : !a -> !b
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @window_size "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %b = tile.block.alloc : !b
  // expected-error @+1 {{cannot cut}}
  %0 = tile.block.window %b[%zero, %zero] : !b -> !a
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @load_corner "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  // expected-error @+1 {{needs 2 indices, got 1}}
  %0 = tile.block.load %x[%zero] : !x -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @load_vector "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %0 = tile.view %x by affine_map<(i) -> (i, 0)> : !x -> tensor<8xf16>
  // expected-error @+1 {{needs a tensor of at least 2 dimensions}}
  %1 = tile.block.load %0[%zero] : tensor<8xf16> -> !acc
}

// -----

!x = tensor<64x16xf16>
tile.func @load_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  // expected-error @+1 {{cannot hold 'f16' in registers of 'i32'}}
  %0 = tile.block.load %x[%zero, %zero] : !x -> !tile.registers<64x16xi32, #tile.mma_layout<warpgroups = 1>>
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @load_shape "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %b = tile.block.alloc : !b
  // expected-error @+1 {{takes a shared tile whole}}
  %0 = tile.block.load %b : !b -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @store_computed "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %0 = net.neg %x : !x
  // expected-error @+1 {{stores only to an argument}}
  tile.block.store %acc to %0[%zero, %zero] : !acc -> !x
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @no_staging "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %a = tile.block.alloc : !a
  // expected-error @+1 {{needs an allocation of several matrices of 64x16}}
  tile.block.bulk_store %acc to %d[%zero, %zero] via %a[%zero] : !acc, !a
}

// -----

!x = tensor<64x16xf16>
!slabs = !tile.registers<128x16xf32, #tile.mma_layout<warpgroups = 1>>
!staging = !tile.shared<2x128x16xf16, #tile.swizzled<bytes = 32>>
tile.func @two_slabs "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %0 = tile.block.zeros : !slabs
  %1 = tile.block.alloc : !staging
  // expected-error @+1 {{stores one slab of accumulators}}
  tile.block.bulk_store %0 to %d[%zero, %zero] via %1[%zero] : !slabs, !staging
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
!staging = !tile.shared<2x64x16xf32, #tile.swizzled<bytes = 64>>
tile.func @staging_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %0 = tile.block.alloc : !staging
  // expected-error @+1 {{stages in one swizzled panel of the result's type}}
  tile.block.bulk_store %acc to %d[%zero, %zero] via %0[%zero] : !acc, !staging
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @copy_outside "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %a = tile.block.alloc : !a
  // expected-error @+1 {{must fill a tile of the tile.produce around it}}
  tile.block.copy %x[%zero, %zero] to %a : !x -> !a
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @copy_type "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %p = tile.pipeline : !stages
  %0 = net.cast %x : (!x) -> tensor<64x16xf32>
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{needs a swizzled tile of 'f32'}}
      tile.block.copy %0[%zero, %zero] to %tile : tensor<64x16xf32> -> !a
    }
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @early_gather "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce early %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{needs TMA to multicast, to be early}}
      tile.block.copy %x[%zero, %zero] to %tile : !x -> !a
    }
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @shares "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{into boxes of a multiple of 8 lines}}
      tile.block.copy %d[%zero, %zero] to %tile {blocks = 3 : i32} : !tile.descriptor -> !a
    }
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @async_bulk "tensor" blocks 1 threads 256 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %d = tile.descriptor %x by affine_map<(i, j) -> (j, i)> extents [16, 64] strides [1, 16] : !x
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
  } producers 1 {
  ^bb0(%team: i32):
    tile.produce %p[%zero] : !stages {
    ^bb0(%tile: !a):
      // expected-error @+1 {{is async, so it needs a tensor}}
      tile.block.copy async %d[%zero, %zero] to %tile : !tile.descriptor -> !a
    }
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @mma_shapes "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %b = tile.block.alloc : !b
  // expected-error @+1 {{needs operands of 64x16 and 16x16}}
  %0 = tile.block.mma %b, %b, %acc : !b, !b -> !acc
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
!row = !tile.registers<1x16xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @mma_layout "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %a = tile.block.alloc : !a
  %b = tile.block.alloc : !b
  %0 = tile.block.zeros : !row
  // expected-error @+1 {{needs accumulators}}
  %1 = tile.block.mma %a, %b, %0 : !a, !b -> !row
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
!short_a = !tile.shared<64x8xf16, #tile.swizzled<bytes = 32>>
!short_b = !tile.shared<16x8xf16, #tile.swizzled<bytes = 32>>
tile.func @mma_depth "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %a = tile.block.alloc : !a
  %b = tile.block.alloc : !b
  %0 = tile.block.window %a[%zero, %zero] : !a -> !short_a
  %1 = tile.block.window %b[%zero, %zero] : !b -> !short_b
  // expected-error @+1 {{a K of whole 32 bytes}}
  %2 = tile.block.mma %0, %1, %acc : !short_a, !short_b -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!wide_b = !tile.shared<16x8xf32, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
!held = !tile.registers<64x8xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @wide_registers "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %0 = tile.block.zeros : !held
  %1 = tile.block.alloc : !wide_b
  // expected-error @+1 {{for one group of a 16-bit product}}
  %2 = tile.block.mma %0, %1, %acc : !held, !wide_b -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
!other = !tile.shared<16x16xbf16, #tile.swizzled<bytes = 32>>
tile.func @two_types "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %a = tile.block.alloc : !a
  %0 = tile.block.alloc : !other
  // expected-error @+1 {{cannot multiply 'f16' by 'bf16' to give 'f32'}}
  %1 = tile.block.mma %a, %0, %acc : !a, !other -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @strict "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %a = tile.block.alloc : !a
  %b = tile.block.alloc : !b
  // expected-error @+1 {{can be strict only for f32}}
  %0 = tile.block.mma strict %a, %b, %acc : !a, !b -> !acc
}

// -----

!x = tensor<64x16xf16>
tile.func @no_result "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs a result}}
  tile.block.map : () -> () {
  ^bb0(%i: i32, %j: i32):
    tile.yield
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
!row = !tile.registers<1x16xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @two_shapes "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs results of one shape and layout}}
  %0:2 = tile.block.map : () -> (!acc, !row) {
  ^bb0(%i: i32, %j: i32):
    tile.yield
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
!row = !tile.registers<1x16xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @broadcast "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{cannot broadcast}}
  %0 = tile.block.map %acc : (!acc) -> !row {
  ^bb0(%i: i32, %j: i32, %v: f32):
    tile.yield %v : f32
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @impure "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %0 = tile.block.map %acc : (!acc) -> !acc {
  ^bb0(%i: i32, %j: i32, %v: f32):
    // expected-error @+1 {{is not scalar arithmetic}}
    tile.block.sync
    tile.yield %v : f32
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @map_arguments "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{needs a region that takes}}
  %0 = tile.block.map %acc : (!acc) -> !acc {
  ^bb0(%v: f32):
    tile.yield %v : f32
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @map_yield "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{needs a region that yields}}
  %0 = tile.block.map %acc : (!acc) -> !acc {
  ^bb0(%i: i32, %j: i32, %v: f32):
    tile.yield %i : i32
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @reduced_shape "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{gives a tile like its input, of 64x1}}
  %0 = tile.block.reduce sum %acc along 1 : !acc -> !acc
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!mask = !tile.registers<64x16xi1, #tile.mma_layout<warpgroups = 1>>
!shares = !tile.shared<3x4x16xf32, #tile.linear<map = affine_map<(i, j, k) -> (i * 64 + j * 16 + k)>>>
tile.func @summary_of_two_types "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: tensor<64x16xi1>):
  %shares = tile.block.alloc : !shares
  %acc = tile.block.zeros : !acc
  %mask = tile.block.zeros : !mask
  // expected-error @+1 {{needs tiles of one type}}
  tile.block.summarize [%acc, %mask] where [%mask, %mask] into %shares : [!acc, !mask], [!mask, !mask], !shares
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!mask = !tile.registers<64x16xi1, #tile.mma_layout<warpgroups = 1>>
!shares = !tile.shared<3x4x16xf32, #tile.linear<map = affine_map<(i, j, k) -> (i * 64 + j * 16 + k)>>>
tile.func @summary_mask "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: tensor<64x16xi1>):
  %shares = tile.block.alloc : !shares
  %acc = tile.block.zeros : !acc
  %mask = tile.block.zeros : !acc
  // expected-error @+1 {{masks that lie like them}}
  tile.block.summarize [%acc] where [%mask] into %shares : [!acc], [!acc], !shares
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!mask = !tile.registers<64x16xi1, #tile.mma_layout<warpgroups = 1>>
!shares = !tile.shared<3x4x5xf32, #tile.linear<map = affine_map<(i, j, k) -> (i * 64 + j * 16 + k)>>>
tile.func @summary_runs "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: tensor<64x16xi1>):
  %shares = tile.block.alloc : !shares
  %acc = tile.block.zeros : !acc
  %mask = tile.block.zeros : !mask
  // expected-error @+1 {{needs whole runs of columns}}
  tile.block.summarize [%acc] where [%mask] into %shares : [!acc], [!mask], !shares
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!mask = !tile.registers<64x16xi1, #tile.mma_layout<warpgroups = 1>>
!shares = !tile.shared<3x2x16xf32, #tile.linear<map = affine_map<(i, j, k) -> (i * 64 + j * 16 + k)>>>
tile.func @summary_shares "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: tensor<64x16xi1>):
  %shares = tile.block.alloc : !shares
  %acc = tile.block.zeros : !acc
  %mask = tile.block.zeros : !mask
  // expected-error @+1 {{for each of 4 warps}}
  tile.block.summarize [%acc] where [%mask] into %shares : [!acc], [!mask], !shares
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!x = tensor<64x16xf16>
tile.func @extract_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{cannot change the type}}
  %0 = tile.block.extract %acc [0, 0] : !acc -> !tile.registers<64x8xi32, #tile.mma_layout<warpgroups = 1>>
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @convert_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %a = tile.block.alloc : !a
  // expected-error @+1 {{keeps the shape, and one type of 32 bits throughout}}
  %0 = tile.block.convert %acc via %a[%zero] : !acc, !a -> !acc
}

// -----

!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @passed_on "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %p = tile.pipeline : !stages
  // expected-error @+1 {{cannot take a pipeline}}
  %0 = builtin.unrealized_conversion_cast %p : !stages to i32
}

// -----

!x = tensor<64x16xf16>
tile.func @too_few_threads "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  // expected-error @+1 {{needs a block of 160 threads, got 128}}
  tile.specialize consumers 1 {
  } producers 0 {
  ^bb0(%team: i32):
  }
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @produce_outside "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %p = tile.pipeline : !stages
  // expected-error @+1 {{must be among the producers}}
  tile.produce %p[%zero] : !stages {
  ^bb0(%tile: !a):
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @consume_results "tensor" blocks 1 threads 160 cluster 1 shared 0 {
^bb0(%x: !x):
  %zero = arith.constant 0 : i32
  %acc = tile.block.zeros : !acc
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
    // expected-error @+1 {{must give the tiles that it carries}}
    tile.consume %p[%zero] count %zero carrying %acc : !stages, !acc {
    ^bb0(%step: i32, %tile: !a):
      tile.yield
    }
  } producers 0 {
  ^bb0(%team: i32):
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
!stages = !tile.pipeline<2 of !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>>
!x = tensor<64x16xf16>
tile.func @no_cluster "tensor" blocks 1 threads 160 cluster 1 shared 0 {
^bb0(%x: !x):
  %acc = tile.block.zeros : !acc
  %p = tile.pipeline : !stages
  tile.specialize consumers 1 {
    // expected-error @+1 {{runs once, in a cluster of several blocks}}
    %0 = tile.block.cluster_reduce %acc in %p : !acc, !stages -> !acc
  } producers 0 {
  ^bb0(%team: i32):
  }
}

// -----

!acc = !tile.registers<64x16xf32, #tile.mma_layout<warpgroups = 1>>
tile.func @permute_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: tensor<64x16xf16>):
  %acc = tile.block.zeros : !acc
  // expected-error @+1 {{cannot change the type}}
  %0 = tile.block.permute %acc by affine_map<(c) -> (c)> : !acc -> !tile.registers<64x8xi32, #tile.mma_layout<warpgroups = 1>>
}

// -----

!a = !tile.shared<64x16xf16, #tile.swizzled<bytes = 32>>
!b = !tile.shared<16x64xf16, #tile.swizzled<bytes = 32>>
!x = tensor<64x16xf16>
tile.func @same_swizzle "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: !x):
  %a = tile.block.alloc : !a
  // expected-error @+1 {{cannot see}}
  %0 = tile.block.transpose %a : !a -> !b
}
