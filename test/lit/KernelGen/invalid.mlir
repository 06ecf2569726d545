// RUN: ferrule-opt %s --tile-generate --split-input-file --verify-diagnostics

// expected-error @+1 {{it is for a row op alone}}
tile.kernel @wrong_schedule schedule(#tile.rows<threads = 32, lanes = 1, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>):
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{an index here can reach 2^31, and kernels use 32 bits}}
tile.kernel @wide_index schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: tensor<8xf32>):
  %0 = net.remap %x by affine_map<(i) -> ((i * 1000000007) mod 11)> : (tensor<8xf32>) -> tensor<8xf32>
  net.yield %0 : tensor<8xf32>
}
