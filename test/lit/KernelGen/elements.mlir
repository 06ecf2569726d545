// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks \
// RUN:   | FileCheck %s --implicit-check-not=tile.load_if \
// RUN:     --implicit-check-not=arith.truncf

#one = #tile.pointwise<threads = 32, vector = 1>
#shift = affine_map<(i) -> (i - 1)>
!v = tensor<32xf32>
!h = tensor<32xf16>

// CHECK-LABEL: tile.func @zero_padding
// CHECK-NOT: arith.select
// CHECK: tile.load_if %{{.*}}, %arg0[
// CHECK-NOT: arith.select
// CHECK: tile.store
tile.kernel @zero_padding schedule(#one) invariant [] {
^bb0(%x: !v):
  %0 = net.remap %x by #shift : (!v) -> !v
  net.yield %0 : !v
}

// A skipped load gives only zero.
// CHECK-LABEL: tile.func @other_padding
// CHECK: tile.load %arg0[
// CHECK: arith.select {{.*}} : f32
tile.kernel @other_padding schedule(#one) invariant [] {
^bb0(%x: !v):
  %0 = net.remap %x by #shift outside 1.0 : (!v) -> !v
  net.yield %0 : !v
}

// The padding is zero, not exp(0).
// CHECK-LABEL: tile.func @padded_result
// CHECK: math.exp
// CHECK: arith.select {{.*}} : f32
tile.kernel @padded_result schedule(#one) invariant [] {
^bb0(%x: !v):
  %0 = net.exp %x : !v
  %1 = net.remap %0 by #shift : (!v) -> !v
  net.yield %1 : !v
}

// CHECK-LABEL: tile.func @plain_cast
// CHECK: arith.truncf
// CHECK: math.exp
// CHECK: arith.truncf
tile.kernel @plain_cast schedule(#one) invariant [] {
^bb0(%x: !v):
  %0 = net.cast %x : (!v) -> !h
  %1 = net.exp %0 : !h
  net.yield %1 : !h
}

// CHECK-LABEL: tile.func @relaxed_cast
// CHECK: math.exp
// CHECK: arith.truncf
tile.kernel @relaxed_cast schedule(#one) invariant [] {
^bb0(%x: !v):
  %0 = net.cast %x relaxed : (!v) -> !h
  %1 = net.exp %0 : !h
  net.yield %1 : !h
}

// Equal products must stay equal, whatever is added to them.
// CHECK-LABEL: tile.func @product_added_to
// CHECK: arith.mulf
// CHECK: arith.addf
tile.kernel @product_added_to schedule(#one) invariant [] {
^bb0(%a: !v, %b: !v, %c: !v):
  %0 = net.mul %a, %b : (!v, !v) -> !v
  %1 = net.add %0, %c : (!v, !v) -> !v
  net.yield %1 : !v
}

// CHECK-LABEL: tile.func @column_scale_and_shift
// CHECK-NOT: arith.mulf
// CHECK: math.fma
tile.kernel @column_scale_and_shift
    schedule(#tile.gemm<rows = 64, columns = 8, depth = 8, stages = 1, consumers = 1, drain = direct>)
    invariant [] {
^bb0(%x: tensor<64x8xf32>, %w: tensor<8x8xf32>, %scale: tensor<8xf32>, %shift: tensor<8xf32>):
  %0 = net.contract %x by affine_map<(m, n, k) -> (m, k)>, %w by affine_map<(m, n, k) -> (n, k)> over [8]
      : (tensor<64x8xf32>, tensor<8x8xf32>) -> tensor<64x8xf32>
  %1 = net.mul %0, %scale : (tensor<64x8xf32>, tensor<8xf32>) -> tensor<64x8xf32>
  %2 = net.add %1, %shift : (tensor<64x8xf32>, tensor<8xf32>) -> tensor<64x8xf32>
  net.yield %2 : tensor<64x8xf32>
}

// One branch serves all four elements.
// CHECK-LABEL: tile.func @long_concat
// CHECK: scf.if {{.*}} -> (f32, f32, f32, f32)
// CHECK-COUNT-3: tile.load {{.*}} -> vector<4xf32>
// CHECK-NOT: tile.load
// CHECK: tile.store
tile.kernel @long_concat schedule(#tile.pointwise<threads = 32, vector = 4>) invariant [] {
^bb0(%a: !v, %b: !v, %c: tensor<64xf32>):
  %0 = net.concat %a, %b, %c axis 0 : (!v, !v, tensor<64xf32>) -> tensor<128xf32>
  net.yield %0 : tensor<128xf32>
}
