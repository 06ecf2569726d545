// RUN: ferrule-opt %s --tile-to-nvvm | FileCheck %s

// The op takes the upper half first.
// CHECK-LABEL: llvm.func @folded(
// CHECK: %[[X:.*]] = llvm.load
// CHECK: %[[Y:.*]] = llvm.load
// CHECK: nvvm.convert.f32x2.to.f16x2 %[[Y]], %[[X]] {relu = true, rnd = #nvvm.fp_rnd_mode<rn>}
// CHECK: nvvm.convert.f32x2.to.bf16x2 %[[X]], %[[Y]] {relu = true, rnd = #nvvm.fp_rnd_mode<rn>}
tile.func @folded "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%in: memref<64xf32, 1>, %f16: memref<64xf16, 1>, %bf16: memref<64xbf16, 1>):
  %t = tile.thread_id
  %b = tile.block_id
  %x = tile.load %in[%t] : memref<64xf32, 1> -> f32
  %y = tile.load %in[%b] : memref<64xf32, 1> -> f32
  %zero = arith.constant 0.0 : f32
  %p = arith.maximumf %x, %zero : f32
  %q = arith.maximumf %y, %zero : f32
  %0 = arith.truncf %p : f32 to f16
  %1 = arith.truncf %q : f32 to f16
  %2 = vector.from_elements %0, %1 : vector<2xf16>
  tile.store %2, %f16[%b] : vector<2xf16> -> memref<64xf16, 1>
  %3 = arith.truncf %p : f32 to bf16
  %4 = arith.truncf %q : f32 to bf16
  %5 = vector.from_elements %4, %3 : vector<2xbf16>
  tile.store %5, %bf16[%b] : vector<2xbf16> -> memref<64xbf16, 1>
}

// Each pair has a half that is clamped elsewhere, or not at all.
// CHECK-LABEL: llvm.func @left_alone(
// CHECK-NOT: nvvm.convert
tile.func @left_alone "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%in: memref<64xf32, 1>, %f16: memref<64xf16, 1>):
  %t = tile.thread_id
  %b = tile.block_id
  %x = tile.load %in[%t] : memref<64xf32, 1> -> f32
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %p = arith.maximumf %x, %zero : f32
  %q = arith.maximumf %x, %one : f32
  %0 = arith.truncf %p : f32 to f16
  %1 = arith.truncf %q : f32 to f16
  %2 = arith.truncf %x : f32 to f16
  %3 = vector.from_elements %1, %0, %0, %2 : vector<4xf16>
  tile.store %3, %f16[%b] : vector<4xf16> -> memref<64xf16, 1>
}
