// RUN: ferrule-opt %s --tile-to-nvvm --verify-diagnostics

module attributes {net.target = #net.target<sm_90, max_threads = 256>} {
  // expected-error @+3 {{needs 512 threads in a block, but the target allows 256}}
  // expected-error @+2 {{needs 131072 bytes of shared memory, but the target allows 101376}}
  // expected-error @+1 {{needs 16 blocks in a cluster, but the target allows 8}}
  tile.func @large "tensor" blocks 16 threads 512 cluster 16 shared 131072 {
  ^bb0(%x: memref<4xf16, 1>):
  }
}
