// RUN: split-file %s %t
// RUN: ferrule compile %t/integers.mlir --target sm_90a --emit ptx | FileCheck %s --check-prefix=HOPPER
// RUN: ferrule compile %t/integers.mlir --target sm_80 --emit ptx | FileCheck %s --check-prefix=AMPERE
// RUN: ferrule compile %t/floats.mlir --target sm_90a --emit ptx | FileCheck %s --check-prefix=FLOATS

// Only operands of mixed signs need the later version.
// HOPPER: .version 8.4
// HOPPER: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k32.s32.u8.s8
// HOPPER: cvt.pack.sat.s8.s32.b32
// AMPERE: .version 7.1
// AMPERE: mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32

// FLOATS: .version 8.1
// FLOATS: wgmma.mma_async.sync.aligned.m64n{{[0-9]+}}k32.f32.e4m3.e5m2
// FLOATS: cvt.rn.satfinite.e4m3x2.f32

//--- integers.mlir
func.func @main(%x: tensor<512x256xui8>, %w: tensor<256x256xi8>) -> tensor<512x256xi8> {
  %0 = net.contract %x by affine_map<(m, n, k) -> (m, k)>, %w by affine_map<(m, n, k) -> (n, k)> over [256] : (tensor<512x256xui8>, tensor<256x256xi8>) -> tensor<512x256xi32>
  %1 = net.cast %0 : (tensor<512x256xi32>) -> tensor<512x256xf32>
  %2 = net.quantize %1 : (tensor<512x256xf32>) -> tensor<512x256xi8>
  return %2 : tensor<512x256xi8>
}

//--- floats.mlir
func.func @main(%x: tensor<512x256xf8E4M3FN>, %w: tensor<256x256xf8E5M2>) -> tensor<512x256xf8E4M3FN> {
  %0 = net.contract %x by affine_map<(m, n, k) -> (m, k)>, %w by affine_map<(m, n, k) -> (n, k)> over [256] : (tensor<512x256xf8E4M3FN>, tensor<256x256xf8E5M2>) -> tensor<512x256xf32>
  %1 = net.quantize %0 : (tensor<512x256xf32>) -> tensor<512x256xf8E4M3FN>
  return %1 : tensor<512x256xf8E4M3FN>
}
