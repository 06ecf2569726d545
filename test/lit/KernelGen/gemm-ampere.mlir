// RUN: ferrule-opt %s --tile-generate --tile-lower-blocks --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=tile.bulk_ --implicit-check-not=tile.wgmma \
// RUN:     --implicit-check-not=tile.map --implicit-check-not=tile.set_registers

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#plain = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, producers = 1>
!x = tensor<64000x32xf16>
!w = tensor<16x32xf16>
!y = tensor<64000x16xf16>

module attributes {net.target = "sm_80"} {
  // Each tile has a block, however many multiprocessors there are.
  // CHECK-LABEL: tile.func @copied "tensor" blocks 1000 threads 256 cluster 1
  // CHECK: tile.mbarrier_wait
  // CHECK: tile.load_matrices
  // CHECK: tile.mma
  // CHECK: } else {
  // CHECK: tile.copy_async {{.*}}, %arg0[
  // CHECK: tile.copy_async {{.*}}, %arg1[
  // CHECK: tile.copy_arrive
  // CHECK: tile.copy_wait
  tile.kernel @copied schedule(#plain) invariant [1] {
  ^bb0(%x: !x, %w: !w):
    %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
    net.yield %0 : !y
  }

  // An operand that is computed passes through registers.
  // CHECK-LABEL: tile.func @computed
  // CHECK-NOT: tile.copy_async {{.*}}, %arg0[
  // CHECK: tile.load %arg0[
  // CHECK-NOT: tile.copy_async {{.*}}, %arg0[
  tile.kernel @computed schedule(#plain) invariant [1] {
  ^bb0(%x: !x, %w: !w):
    %0 = net.neg %x : !x
    %1 = net.contract %0 by #lhs, %w by #rhs over [32] : (!x, !w) -> !y
    net.yield %1 : !y
  }
}
