// RUN: ferrule-opt %s --split-input-file --verify-roundtrip | FileCheck %s

// A name alone stands for all that the target has.
// CHECK: #net.target<sm_90a,
// CHECK-SAME: features = [tma, wgmma, register_sharing, programmatic_launch, bulk_copy, transaction_barriers, elect, round_to_even_tf32, fp8],
// CHECK-SAME: mma = [warp<tf32, 16, 8, 8>, warp<f16, 16, 8, 16>, warp<bf16, 16, 8, 16>,
// CHECK-SAME: warp<i8, 16, 8, 32>, warp<fp8, 16, 8, 32>,
// CHECK-SAME: warpgroup<tf32, 64, 256, 8>, warpgroup<f16, 64, 256, 16>, warpgroup<bf16, 64, 256, 16>,
// CHECK-SAME: warpgroup<i8, 64, 256, 32>, warpgroup<fp8, 64, 256, 32>],
// CHECK-SAME: max_threads = 1024, max_registers = 65536, max_shared_bytes = 232448, max_cluster = 16, multiprocessors = 132>
module attributes {net.target = #net.target<sm_90a>} {}

// -----

// CHECK: #net.target<sm_90,
// CHECK-SAME: features = [programmatic_launch, bulk_copy, transaction_barriers, elect, round_to_even_tf32, fp8],
// CHECK-SAME: mma = [warp<tf32, 16, 8, 8>, warp<f16, 16, 8, 16>, warp<bf16, 16, 8, 16>,
// CHECK-SAME: warp<i8, 16, 8, 32>, warp<fp8, 16, 8, 32>],
// CHECK-SAME: max_shared_bytes = 101376, max_cluster = 8,
module attributes {net.target = #net.target<sm_90>} {}

// -----

// CHECK: #net.target<sm_80, features = [], mma = [warp<f16, 16, 8, 16>],
// CHECK-SAME: max_threads = 512, max_registers = 65536, max_shared_bytes = 101376, max_cluster = 1, multiprocessors = 16>
module attributes {net.target = #net.target<sm_80, multiprocessors = 16, max_threads = 512,
                                            mma = [warp<f16, 16, 8, 16>]>} {}

// -----

// CHECK: net.target = "sm_90"
module attributes {net.target = "sm_90"} {}
