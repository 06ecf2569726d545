// RUN: ferrule-opt %s --mlir-print-local-scope --tile-schedule=strict --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s
// RUN: ferrule-opt %s --mlir-print-local-scope --tile-schedule --split-input-file \
// RUN:   | FileCheck %s --check-prefix=TF32

// TF32-LABEL: @f32(
// TF32: #tile.gemm<
// TF32-NOT: strict = true
// TF32-LABEL: @f16(
// TF32-LABEL: @given(

// CHECK-LABEL: @f32(
// CHECK: #tile.gemm<{{.*}}strict = true
!x = tensor<256x64xf32>
!w = tensor<32x64xf32>
!y = tensor<256x32xf32>
func.func @f32(%x: !x, %w: !w) {
  %y = net.fusion %x, %w : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

// 16-bit products are exact in f32, so they stay on the tensor cores.
// CHECK-LABEL: @f16(
// CHECK: #tile.gemm<
// CHECK-NOT: strict = true
// CHECK: net.yield
!x = tensor<256x64xf16>
!w = tensor<32x64xf16>
!y = tensor<256x32xf16>
func.func @f16(%x: !x, %w: !w) {
  %y = net.fusion %x, %w : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @given(%x: !x, %w: !w) {
  // expected-error @+1 {{it multiplies in TF32, and the precision is strict}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}
