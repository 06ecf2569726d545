// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

tile.func @from_shared "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %true = arith.constant true
  %s = tile.shared at 0 : memref<64xf32, 3>
  // expected-error @+1 {{copies one type from global to shared memory}}
  tile.copy_async %true, %s[%i] to %s[%i] : memref<64xf32, 3>, memref<64xf32, 3>
}

// -----

tile.func @to_global "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %true = arith.constant true
  // expected-error @+1 {{copies one type from global to shared memory}}
  tile.copy_async %true, %x[%i] to %x[%i] : memref<64xf32, 1>, memref<64xf32, 1>
}

// -----

tile.func @two_types "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %true = arith.constant true
  %s = tile.shared at 0 : memref<64xf16, 3>
  // expected-error @+1 {{copies one type from global to shared memory}}
  tile.copy_async %true, %x[%i] to %s[%i] : memref<64xf32, 1>, memref<64xf16, 3>
}

// -----

tile.func @no_barrier "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %s = tile.shared at 0 : memref<64xf32, 3>
  // expected-error @+1 {{memref<64xf32, 3>}}
  tile.copy_arrive %s : memref<64xf32, 3>
}

// -----

tile.func @global_matrices "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  // expected-error @+1 {{reads only shared memory}}
  %m = tile.load_matrices %x[%i] : memref<64xf32, 1> -> vector<4xi32>
}

// -----

tile.func @transposed_f32 "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 0 : memref<64xf32, 3>
  // expected-error @+1 {{can transpose only 16-bit floats}}
  %m = tile.load_matrices transposed %s[%i] : memref<64xf32, 3> -> vector<4xi32>
}

// -----

tile.func @two_matrices "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 0 : memref<64xf32, 3>
  // expected-error @+1 {{vector<2xi32>}}
  %m = tile.load_matrices %s[%i] : memref<64xf32, 3> -> vector<2xi32>
}

// -----

tile.func @eight_sums "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %sums = tile.accumulator : memref<8xf32>
  // expected-error @+1 {{needs 4 accumulators and 6 words}}
  tile.mma %sums, %i, %i, %i, %i, %i, %i of f16 : memref<8xf32>
}

// -----

tile.func @five_words "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %sums = tile.accumulator : memref<4xf32>
  // expected-error @+1 {{needs 4 accumulators and 6 words}}
  tile.mma %sums, %i, %i, %i, %i, %i of f16 : memref<4xf32>
}

// -----

tile.func @integers "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %sums = tile.accumulator : memref<4xf32>
  // expected-error @+1 {{cannot multiply 'i32' by 'i32' to give 'f32'}}
  tile.mma %sums, %i, %i, %i, %i, %i, %i of i32 : memref<4xf32>
}

// -----

tile.func @shared_sums "tensor" blocks 1 threads 128 cluster 1 shared 4096 {
^bb0(%x: memref<64xf32, 1>):
  %i = tile.thread_id
  %s = tile.shared at 0 : memref<4xf32, 3>
  // expected-error @+1 {{buffer of f32 or i32 in registers}}
  tile.mma %s, %i, %i, %i, %i, %i, %i of f16 : memref<4xf32, 3>
}
