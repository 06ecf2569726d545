// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK: tile.kernel @pointwise schedule(#tile.pointwise<threads = 96, vector = 4>) invariant [] {
tile.kernel @pointwise schedule(#tile.pointwise<threads = 96, vector = 4>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @rows schedule(#tile.rows<threads = 128, lanes = 32, vector = 2>) invariant [0] {
tile.kernel @rows schedule(#tile.rows<threads = 128, lanes = 32, vector = 2>) invariant [0] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @direct schedule(#tile.direct<threads = 64, channels = 3, positions = 5>) invariant [] {
tile.kernel @direct schedule(#tile.direct<threads = 64, channels = 3, positions = 5>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @stream_none schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = none>) invariant [] {
tile.kernel @stream_none schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = none>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @stream_cluster schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = cluster>) invariant [] {
tile.kernel @stream_cluster schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = cluster>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @stream_global schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = global>) invariant [] {
tile.kernel @stream_global schedule(#tile.stream<channels = 2, positions = 4, lanes = 64, groups = 3, unroll = 5, exchange = global>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @gemm schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = direct>) invariant [] {
tile.kernel @gemm schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = direct>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @gemm_multicast schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = bulk, resident = 2, multicast = 2, limit = 5>) invariant [] {
tile.kernel @gemm_multicast schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = bulk, resident = 2, multicast = 2, limit = 5>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// CHECK: tile.kernel @gemm_split schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = staged, producers = 2, split = 3, gather = true, strict = true>) invariant [] {
tile.kernel @gemm_split schedule(#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, consumers = 2, drain = staged, producers = 2, split = 3, gather = true, strict = true>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}
