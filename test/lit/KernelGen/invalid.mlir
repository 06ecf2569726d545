// RUN: ferrule-opt %s --tile-generate --split-input-file --verify-diagnostics

// expected-error @+1 {{it is for a row op alone}}
tile.kernel @wrong_schedule schedule(#tile.rows<threads = 32, lanes = 1, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// -----

!x = tensor<2147483648xf16>
// expected-error @+1 {{an index here can reach 2^31, which only the offsets in a tensor of a fixed size may}}
tile.kernel @wide_gather schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: !x, %i: tensor<8xi64>):
  %0 = net.gather %x, %i axis 0 : (!x, tensor<8xi64>) -> tensor<8xf16>
  net.yield %0 : tensor<8xf16>
}
