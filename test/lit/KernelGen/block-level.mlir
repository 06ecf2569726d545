// What the tensor-core generators write. It parses again, and then lowers.
// RUN: ferrule-opt %s --tile-generate | FileCheck %s
// RUN: ferrule-opt %s --tile-generate | ferrule-opt --tile-lower-blocks \
// RUN:   | FileCheck %s --check-prefix=LOWERED --implicit-check-not=tile.block.

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!x = tensor<256x32xf16>
!w = tensor<32x32xf16>

// CHECK-LABEL: tile.func @product {{.*}} invariant = array<i64: 1>
// CHECK-COUNT-2: tile.descriptor
// CHECK: tile.pipeline once
// CHECK: tile.produce early
// CHECK: tile.block.wait
// CHECK: tile.specialize consumers 1
// CHECK: tile.consume
// CHECK: tile.block.mma
// CHECK: tile.block.map
// CHECK: math.tanh
// CHECK: tile.block.bulk_store
// CHECK: } producers 0 {
// CHECK: tile.produce
// CHECK: tile.block.copy
// LOWERED-LABEL: tile.func @product
tile.kernel @product schedule(#tile.gemm<rows = 64, columns = 32, depth = 16, stages = 2, consumers = 1, drain = bulk>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !x
  %1 = net.tanh %0 : !x
  net.yield %1 : !x
}

// A prologue stays a tensor op, which the producers load.
// CHECK-LABEL: tile.func @softmax
// CHECK: net.neg
// CHECK: tile.block.reduce max
// CHECK: math.exp
// CHECK: tile.block.reduce sum
// CHECK: tile.block.convert
// CHECK: tile.block.store
// CHECK: } producers 1 {
// CHECK: tile.block.load padded
// LOWERED-LABEL: tile.func @softmax
tile.kernel @softmax schedule(#tile.gemm<rows = 64, columns = 32, depth = 16, stages = 2, consumers = 1, drain = staged, producers = 1>) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.neg %x : !x
  %1 = net.contract %0 by #lhs, %w by #rhs over [32] : (!x, !w) -> !x
  %2 = net.softmax %1 axes [1] : (!x) -> !x
  net.yield %2 : !x
}

// CHECK-LABEL: tile.func @chain "chain"
// CHECK-COUNT-2: tile.pipeline
// CHECK: scf.for
// CHECK: tile.consume
// CHECK: %[[MIDDLE:.*]] = tile.block.map
// CHECK: %[[PACKED:.*]] = tile.block.pack %[[MIDDLE]]
// CHECK: tile.take
// CHECK: tile.block.mma %[[PACKED]],
// LOWERED-LABEL: tile.func @chain
// LOWERED: tile.wgmma_registers
tile.kernel @chain schedule(#tile.chain<rows = 64, middle = 16, columns = 32, depth = 16, stages = 2>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [32] : (!x, !w) -> !x
  %1 = net.relu %0 : !x
  %2 = net.contract %1 by #lhs, %w by #rhs over [32] : (!x, !w) -> !x
  net.yield %2 : !x
}
