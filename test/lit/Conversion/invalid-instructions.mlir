// RUN: ferrule-opt %s --tile-to-nvvm --split-input-file --verify-diagnostics
// RUN: ferrule-opt %s --tile-to-simulator --split-input-file --verify-diagnostics

module attributes {net.target = "sm_80"} {
  tile.func @hopper_and_later "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  ^bb0(%x: memref<4xf16, 1>):
    // expected-error @+1 {{needs the feature 'programmatic_launch', which the target lacks}}
    tile.grid_wait
    // expected-error @+1 {{needs the feature 'bulk_copy'}}
    tile.async_fence
    // expected-error @+1 {{needs the feature 'transaction_barriers'}}
    tile.cluster_arrive
  }
}

// -----

module attributes {net.target = "sm_90"} {
  tile.func @hopper_only "tensor" blocks 1 threads 128 cluster 1 shared 0 {
  ^bb0(%x: memref<4xf16, 1>):
    tile.grid_wait
    tile.async_fence
    // expected-error @+1 {{needs the feature 'wgmma'}}
    tile.wgmma_commit
    // expected-error @+1 {{needs the feature 'register_sharing'}}
    tile.set_registers to 40
    // expected-error @+1 {{needs the feature 'tma'}}
    tile.bulk_wait 0
  }
}

// -----

module attributes {net.target = #net.target<sm_90a, mma = [warp<f16, 16, 8, 16>]>} {
  tile.func @shapes "tensor" blocks 1 threads 128 cluster 1 shared 2048 {
  ^bb0(%x: memref<4xf16, 1>):
    %t = tile.thread_id
    %accumulators = tile.accumulator : memref<4xf32>
    tile.mma %accumulators, %t, %t, %t, %t, %t, %t of f16 : memref<4xf32>
    // expected-error @+1 {{needs an MMA shape for 'bf16' with N = 8, which the target lacks}}
    tile.mma %accumulators, %t, %t, %t, %t, %t, %t of bf16 : memref<4xf32>
    %s = tile.shared at 0 : memref<1024xf16, 3>
    // expected-error @+1 {{needs an MMA shape for 'f16' with N = 8, which the target lacks}}
    tile.wgmma_registers %accumulators, [%t, %t, %t, %t], %s swizzle 32 panel 0 : memref<4xf32>, memref<1024xf16, 3>
  }
}
