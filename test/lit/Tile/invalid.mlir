// RUN: ferrule-opt %s --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @+1 {{has no argument 1 to be invariant}}
tile.kernel @invariant schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [1] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{has no argument -1 to be invariant}}
tile.kernel @negative_invariant schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [-1] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{attribute 'schedule' failed to satisfy constraint}}
tile.kernel @schedule schedule("fast") invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{must end with net.yield}}
tile.kernel @terminator schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>):
  "test.end"() : () -> ()
}

// -----

tile.kernel @body schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>):
  // expected-error @+1 {{is not a general form}}
  %0 = net.rms_norm %x : (tensor<8xf32>) -> tensor<8xf32>
  net.yield %0 : tensor<8xf32>
}

// -----

// expected-error @+1 {{'threads' must be whole warps of 32, got 33}}
tile.func @threads "generic" blocks 1 threads 33 cluster 1 shared 0 {
  tile.grid_wait
}

// -----

// expected-error @+1 {{has 6 blocks, not whole clusters of 4}}
tile.func @clusters "generic" blocks 6 threads 32 cluster 4 shared 0 {
  tile.grid_wait
}

// -----

// expected-error @+1 {{attribute 'cluster' failed to satisfy constraint}}
tile.func @no_cluster "generic" blocks 1 threads 32 cluster 0 shared 0 {
  tile.grid_wait
}

// -----

tile.func @load_type "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{accesses 'f16' in a buffer of 'f32'}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> f16
}

// -----

tile.func @store_type "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf16, 1>):
  %i = tile.thread_id
  %value = arith.constant 1.0 : f32
  // expected-error @+1 {{accesses 'f32' in a buffer of 'f16'}}
  tile.store %value, %buffer[%i] : f32 -> memref<64xf16, 1>
}

// -----

tile.func @odd_vector "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{'bytes per access' must be a power of two, got 12}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> vector<3xf32>
}

// -----

tile.func @wide_vector "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{'bytes per access' must be from 1 to 16, got 32}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> vector<8xf32>
}

// -----

tile.func @matrix "generic" blocks 1 threads 32 cluster 1 shared 0 {
  %buffer = "test.buffer"() : () -> memref<8x8xf32, 1>
  %i = tile.thread_id
  // expected-error @+1 {{must be statically sized 1-D buffer}}
  %0 = tile.load %buffer[%i] : memref<8x8xf32, 1> -> f32
}

// -----

tile.func @mask "generic" blocks 1 threads 32 cluster 1 shared 0 {
  %value = arith.constant 1.0 : f32
  // expected-error @+1 {{attribute 'mask' failed to satisfy constraint}}
  %0 = tile.shuffle %value xor 32
}

// -----

// expected-error @+1 {{takes only tensors of net, got 'i32'}}
tile.kernel @scalar schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>, %n: i32):
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{takes only tensors, or only 1-D buffers in global memory, got 'i32'}}
tile.func @scalar_argument "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%argument: i32):
  tile.grid_wait
}

// -----

// expected-error @+1 {{takes only tensors, or only 1-D buffers in global memory, got 'memref<8x8xf32, 1>'}}
tile.func @matrix_argument "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%argument: memref<8x8xf32, 1>):
  tile.grid_wait
}

// -----

// expected-error @+1 {{takes only tensors, or only 1-D buffers in global memory, got 'memref<?xf32, 1>'}}
tile.func @dynamic_argument "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%argument: memref<?xf32, 1>):
  tile.grid_wait
}

// -----

// expected-error @+1 {{takes only tensors, or only 1-D buffers in global memory, got 'memref<8xf32, 3>'}}
tile.func @shared_argument "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%argument: memref<8xf32, 3>):
  tile.grid_wait
}

// -----

tile.func @shared_alignment "generic" blocks 1 threads 32 cluster 1 shared 256 {
  // expected-error @+1 {{must be aligned to 16 bytes, got offset 4}}
  %0 = tile.shared at 4 : memref<8xf32, 3>
}

// -----

tile.func @shared_overrun "generic" blocks 1 threads 32 cluster 1 shared 256 {
  // expected-error @+1 {{ends at byte 272, but the kernel has 256}}
  %0 = tile.shared at 16 : memref<64xf32, 3>
}

// -----

tile.func @ticket_type "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<8xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{must be buffer of i32}}
  %0 = tile.ticket %buffer[%i] of 4 : memref<8xf32, 1>
}

// -----

tile.func @ticket_count "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<8xi32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
  %0 = tile.ticket %buffer[%i] of 0 : memref<8xi32, 1>
}

// -----

tile.func @mbarrier_type "generic" blocks 1 threads 32 cluster 1 shared 256 {
  %m = tile.shared at 0 : memref<1xi32, 3>
  // expected-error @+1 {{must be buffer of i64}}
  tile.mbarrier_init %m count 1 : memref<1xi32, 3>
}

// -----

tile.func @mbarrier_count "generic" blocks 1 threads 32 cluster 1 shared 256 {
  %m = tile.shared at 0 : memref<1xi64, 3>
  // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
  tile.mbarrier_init %m count 0 : memref<1xi64, 3>
}

// -----

tile.func @store_async_type "generic" blocks 1 threads 32 cluster 1 shared 256 {
  %i = tile.thread_id
  %value = arith.constant 1.0 : f32
  %m = tile.shared at 0 : memref<1xi64, 3>
  %s = tile.shared at 16 : memref<8xf16, 3>
  // expected-error @+1 {{must be buffer of f32}}
  tile.store_async %value, %s[%i] signals %m : memref<8xf16, 3>, memref<1xi64, 3>
}

// -----

func.func @prefetch_of_shared_memory(%buffer: memref<8xf32, 3>, %index: i32) {
  // expected-error @+1 {{is only for global memory, got 'memref<8xf32, 3>'}}
  tile.prefetch %buffer[%index] : memref<8xf32, 3>
  return
}
