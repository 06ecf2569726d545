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
^bb0(%buffer: memref<64xf32, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{accesses 'f16' in a buffer of 'f32'}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> f16
}

// -----

tile.func @store_type "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf16, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{accesses 'f32' in a buffer of 'f16'}}
  tile.store %value, %buffer[%i] : f32 -> memref<64xf16, 1>
}

// -----

tile.func @odd_vector "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{'bytes per access' must be a power of two, got 12}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> vector<3xf32>
}

// -----

tile.func @wide_vector "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{'bytes per access' must be from 1 to 16, got 32}}
  %0 = tile.load %buffer[%i] : memref<64xf32, 1> -> vector<8xf32>
}

// -----

tile.func @matrix "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<8x8xf32, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{must be statically sized 1-D buffer}}
  %0 = tile.load %buffer[%i] : memref<8x8xf32, 1> -> f32
}

// -----

tile.func @mask "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%buffer: memref<64xf32, 1>, %i: i32, %value: f32):
  // expected-error @+1 {{attribute 'mask' failed to satisfy constraint}}
  %0 = tile.shuffle %value xor 32
}
