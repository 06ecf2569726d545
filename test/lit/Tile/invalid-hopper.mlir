// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs 2 to 5 extents and as many strides, the first 1}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8], strides = [1], box = [8]>} {}

// -----

// expected-error @+1 {{needs 2 to 5 extents and as many strides, the first 1}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 1, 1, 1, 1, 1], strides = [1, 8, 8, 8, 8, 8], box = [8, 1, 1, 1, 1, 1]>} {}

// -----

// expected-error @+1 {{needs 2 to 5 extents and as many strides, the first 1}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1], box = [8, 64]>} {}

// -----

// expected-error @+1 {{needs 2 to 5 extents and as many strides, the first 1}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [2, 16], box = [8, 64]>} {}

// -----

// expected-error @+1 {{has an offset, extent or stride out of range}}
module attributes {tile.map = #tile.map<argument = 0, offset = -4, extents = [8, 64], strides = [1, 8], box = [8, 64]>} {}

// -----

// expected-error @+1 {{has an offset, extent or stride out of range}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 0], strides = [1, 8], box = [8, 64]>} {}

// -----

// expected-error @+1 {{has an offset, extent or stride out of range}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 2147483648], box = [8, 64]>} {}

// -----

// expected-error @+1 {{needs a box of 1 to 256 elements in each dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 257]>} {}

// -----

// expected-error @+1 {{needs a box of 1 to 256 elements in each dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8]>} {}

// -----

// expected-error @+1 {{needs a box of 1 to 256 elements in each dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 32, 2], first = [0], last = [31], steps = [1]>} {}

// -----

// expected-error @+1 {{needs 'first', 'last' and 'steps' for each window dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [0, 0], last = [31], steps = [1]>} {}

// -----

// expected-error @+1 {{needs 'first', 'last' and 'steps' for each window dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [0], last = [0, 0], steps = [1]>} {}

// -----

// expected-error @+1 {{needs 'first', 'last' and 'steps' for each window dimension}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64], first = [0], last = [0], steps = [1]>} {}

// -----

// expected-error @+1 {{has a window that TMA cannot walk}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [0], last = [31], steps = [9]>} {}

// -----

// expected-error @+1 {{has a window that TMA cannot walk}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [2], last = [1], steps = [1]>} {}

// -----

// expected-error @+1 {{has a window that TMA cannot walk}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [-32769], last = [31], steps = [1]>} {}

// -----

// expected-error @+1 {{has a window that TMA cannot walk}}
module attributes {tile.map = #tile.map<argument = 0, offset = 0, extents = [8, 8, 8, 1], strides = [1, 8, 64, 512], box = [8, 64], first = [0, 0], last = [7, 135], steps = [1, 1]>} {}

// -----

#map = #tile.map<argument = 1, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
// expected-error @+1 {{has no argument for}}
tile.func @argument "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
// expected-error @+1 {{needs elements of up to 32 bits, an offset and strides of whole 16 bytes, and rows of 32, 64 or 128 bytes}}
tile.func @wide "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<512xi64, 1>):
}

// -----

#map = #tile.map<argument = 0, offset = 2, extents = [8, 64], strides = [1, 8], box = [8, 64]>
// expected-error @+1 {{needs elements of up to 32 bits, an offset and strides of whole 16 bytes, and rows of 32, 64 or 128 bytes}}
tile.func @offset "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<1024xf32, 1>):
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 10], box = [8, 64]>
// expected-error @+1 {{needs elements of up to 32 bits, an offset and strides of whole 16 bytes, and rows of 32, 64 or 128 bytes}}
tile.func @stride "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<1024xf32, 1>):
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [4, 64]>
// expected-error @+1 {{needs elements of up to 32 bits, an offset and strides of whole 16 bytes, and rows of 32, 64 or 128 bytes}}
tile.func @row "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
// expected-error @+1 {{has only 511 elements for}}
tile.func @overrun "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<511xf32, 1>):
}

// -----

// expected-error @+1 {{attribute 'resident' failed to satisfy constraint}}
tile.func @resident "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {resident = 0 : i32} {
  tile.grid_wait
}

// -----

tile.func @prefetch "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  // expected-error @+1 {{is in no kernel with a tensor map 0}}
  tile.prefetch_map 0
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_map "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{is in no kernel with a tensor map 1}}
  tile.bulk_load map 1[%i, %i] to %s blocks 1 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_offsets "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{has 1 offsets, for 0 window dimensions}}
  tile.bulk_load map 0[%i, %i] offsets[%i] to %s blocks 1 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_coordinates "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs 2 coordinates, got 1}}
  tile.bulk_load map 0[%i] to %s blocks 1 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_size "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<256xf32, 3>
  // expected-error @+1 {{needs a shared buffer of 512 elements}}
  tile.bulk_load map 0[%i, %i] to %s blocks 1 signals %m : memref<256xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_space "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  // expected-error @+1 {{needs a shared buffer of 512 elements}}
  tile.bulk_load map 0[%i, %i] to %x blocks 1 signals %m : memref<512xf32, 1>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_blocks "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{attribute 'blocks' failed to satisfy constraint}}
  tile.bulk_load map 0[%i, %i] to %s blocks 17 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 32, 2], strides = [1, 8, 256], box = [8, 64], first = [0], last = [31], steps = [1]>
tile.func @store_windows "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{has 0 offsets, for 1 window dimensions}}
  tile.bulk_store %s to map 0[%i, %i, %i] : memref<512xf32, 3>
}

// -----

tile.func @wait "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  // expected-error @+1 {{attribute 'pending' failed to satisfy constraint}}
  tile.bulk_wait -1
}

// -----

tile.func @send_target "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs whole 16 bytes of shared memory, and as many in the cluster}}
  tile.bulk_send %s to %s signals %m : memref<512xf32, 3>, memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

tile.func @send_bytes "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<6xf32, 3>
  %far = tile.cluster_map %s to %i : memref<6xf32, 3> -> memref<6xf32, 7>
  // expected-error @+1 {{needs whole 16 bytes of shared memory, and as many in the cluster}}
  tile.bulk_send %s to %far signals %m : memref<6xf32, 3>, memref<6xf32, 7>, memref<1xi64, 3>
}

// -----

tile.func @send_source "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<512xf32, 3>
  %far = tile.cluster_map %s to %i : memref<512xf32, 3> -> memref<512xf32, 7>
  // expected-error @+1 {{needs whole 16 bytes of shared memory, and as many in the cluster}}
  tile.bulk_send %x to %far signals %m : memref<512xf32, 1>, memref<512xf32, 7>, memref<1xi64, 3>
}

// -----

tile.func @mixed "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<4xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  %h = tile.shared at 16 : memref<512xf16, 3>
  // expected-error @+1 {{cannot multiply 'f32' by 'f16' to give 'f32'}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %h swizzle 32 panel 0 : memref<4xf32>, memref<512xf32, 3>, memref<512xf16, 3>
}

// -----

tile.func @integer_product "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<4xf32>
  %s = tile.shared at 16 : memref<512xi32, 3>
  // expected-error @+1 {{cannot multiply 'i32' by 'i32' to give 'f32'}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %s swizzle 32 panel 0 : memref<4xf32>, memref<512xi32, 3>, memref<512xi32, 3>
}

// -----

tile.func @global_operand "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<512xf32, 1>):
  %sums = tile.accumulator : memref<4xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{multiplies shared buffers}}
  tile.wgmma %sums, %x swizzle 32 panel 0, %s swizzle 32 panel 0 : memref<4xf32>, memref<512xf32, 1>, memref<512xf32, 3>
}

// -----

tile.func @odd_sums "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<6xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs 4 to 128 accumulators, in fours, got 6}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %s swizzle 32 panel 0 : memref<6xf32>, memref<512xf32, 3>, memref<512xf32, 3>
}

// -----

tile.func @many_sums "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<132xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs 4 to 128 accumulators, in fours, got 132}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %s swizzle 32 panel 0 : memref<132xf32>, memref<512xf32, 3>, memref<512xf32, 3>
}

// -----

tile.func @swizzle "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<4xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs swizzles of 32, 64 or 128 bytes}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %s swizzle 16 panel 0 : memref<4xf32>, memref<512xf32, 3>, memref<512xf32, 3>
}

// -----

tile.func @panel "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<4xf32>
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{needs the lines of 'f32' to run along the depth}}
  tile.wgmma %sums, %s swizzle 32 panel 0, %s swizzle 32 panel 1024 : memref<4xf32>, memref<512xf32, 3>, memref<512xf32, 3>
}

// -----

tile.func @pending "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  %sums = tile.accumulator : memref<4xf32>
  // expected-error @+1 {{attribute 'pending' failed to satisfy constraint}}
  tile.wgmma_wait %sums pending -1 : memref<4xf32>
}

// -----

tile.func @accumulator "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  // expected-error @+1 {{must be buffer of f32}}
  %0 = tile.accumulator : memref<4xf16>
}

// -----

tile.func @registers "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
  tile.set_registers to 0
}

// -----

tile.func @group "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  %i = tile.thread_id
  // expected-error @+1 {{attribute 'threads' failed to satisfy constraint}}
  tile.group_barrier %i threads 0
}

// -----

tile.func @arrive "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: memref<512xf32, 1>):
  // expected-error @+1 {{must be buffer of i64}}
  tile.mbarrier_arrive %x : memref<512xf32, 1>
}

// -----

tile.func @slice_size "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{cannot cut}}
  %0 = tile.slice %x[%i] : memref<512xf32, 1> -> memref<513xf32, 1>
}

// -----

tile.func @slice_space "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{cannot cut}}
  %0 = tile.slice %x[%i] : memref<512xf32, 1> -> memref<8xf32, 3>
}

// -----

tile.func @load_if_space "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %i = tile.thread_id
  %c = tile.elect
  %s = tile.shared at 16 : memref<512xf32, 3>
  // expected-error @+1 {{reads only floats of 16 or 32 bits in global memory}}
  %0 = tile.load_if %c, %s[%i] : memref<512xf32, 3> -> f32
}

// -----

tile.func @load_if_integers "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: memref<512xi32, 1>):
  %i = tile.thread_id
  %c = tile.elect
  // expected-error @+1 {{reads only floats of 16 or 32 bits in global memory}}
  %0 = tile.load_if %c, %x[%i] : memref<512xi32, 1> -> i32
}

// -----

tile.func @load_if_type "tensor" blocks 1 threads 128 cluster 1 shared 0 {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %c = tile.elect
  // expected-error @+1 {{accesses 'f16' in a buffer of 'f32'}}
  %0 = tile.load_if %c, %x[%i] : memref<512xf32, 1> -> f16
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_type "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 0 : memref<512xf16, 3>
  %m = tile.shared at 2048 : memref<1xi64, 3>
  // expected-error @+1 {{copies between}}
  tile.bulk_load map 0[%i, %i] to %s blocks 1 signals %m : memref<512xf16, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [8, 64], strides = [1, 8], box = [8, 64]>
tile.func @load_blocks "tensor" blocks 1 threads 128 cluster 1 shared 4096 attributes {maps = [#map]} {
^bb0(%x: memref<512xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 0 : memref<512xf32, 3>
  %m = tile.shared at 2048 : memref<1xi64, 3>
  // expected-error @+1 {{copies to 4 blocks of a cluster of 1}}
  tile.bulk_load map 0[%i, %i] to %s blocks 4 signals %m : memref<512xf32, 3>, memref<1xi64, 3>
}

// -----

#map = #tile.map<argument = 0, offset = 0, extents = [16, 32], strides = [1, 16], box = [16, 32], tf32 = true>
// expected-error @+1 {{can round only f32 to TF32}}
tile.func @round_halves "tensor" blocks 1 threads 128 cluster 1 shared 0 attributes {maps = [#map]} {
^bb0(%x: memref<512xf16, 1>):
}

// -----

tile.func @registers "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  // expected-error @+1 {{that is a multiple of 8}}
  tile.set_registers to 100
}

// -----

tile.func @group_size "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %i = tile.thread_id
  // expected-error @+1 {{that is a multiple of 32}}
  tile.group_barrier %i threads 100
}

// -----

tile.func @shared_sums "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  // expected-error @+1 {{buffer of f32 or i32 in registers}}
  %sums = tile.accumulator : memref<4xf32, 3>
}

// -----

tile.func @panel "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
  %sums = tile.accumulator : memref<4xf32>
  %h = tile.shared at 0 : memref<512xf16, 3>
  // expected-error @+1 {{needs panels of whole 16 bytes}}
  tile.wgmma %sums, %h swizzle 32 panel 7, %h swizzle 32 panel 0 : memref<4xf32>, memref<512xf16, 3>, memref<512xf16, 3>
}

// -----

tile.func @integer_width "tensor" blocks 1 threads 128 cluster 1 shared 2048 {
  %sums = tile.accumulator : memref<20xi32>
  %x = tile.shared at 0 : memref<2048xi8, 3>
  // expected-error @+1 {{has no form for integers with N = 40}}
  tile.wgmma %sums, %x swizzle 32 panel 0, %x swizzle 32 panel 0 : memref<20xi32>, memref<2048xi8, 3>, memref<2048xi8, 3>
}

// -----

tile.func @unsigned_floats "tensor" blocks 1 threads 128 cluster 1 shared 2048 {
  %sums = tile.accumulator : memref<4xf32>
  %x = tile.shared at 0 : memref<2048xf8E5M2, 3>
  // expected-error @+1 {{can mark only integer bytes as unsigned}}
  tile.wgmma %sums, %x swizzle 32 panel 0, %x swizzle 32 panel 0 {lhs_unsigned} : memref<4xf32>, memref<2048xf8E5M2, 3>, memref<2048xf8E5M2, 3>
}
