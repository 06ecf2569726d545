// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{unknown target "sm_70"; there are sm_90a, sm_90 and sm_80}}
module attributes {net.target = "sm_70"} {}

// -----

// expected-error @+1 {{unknown target 80}}
module attributes {net.target = 80} {}

// -----

// expected-error @+1 {{unknown target 'sm_70'}}
module attributes {net.target = #net.target<sm_70>} {}

// -----

// expected-error @+1 {{unknown feature 'tmem'; there are tma, wgmma,}}
module attributes {net.target = #net.target<sm_90, features = [tmem]>} {}

// -----

// expected-error @+1 {{a target has no entry 'max_warps'}}
module attributes {net.target = #net.target<sm_90, max_warps = 4>} {}

// -----

// expected-error @+1 {{'max_cluster' is given twice}}
module attributes {net.target = #net.target<sm_90, max_cluster = 4, max_cluster = 2>} {}

// -----

// expected-error @+1 {{unknown MMA scope 'block'}}
module attributes {net.target = #net.target<sm_90, mma = [block<f16, 16, 8, 16>]>} {}

// -----

// expected-error @+1 {{unknown MMA type 'f64'}}
module attributes {net.target = #net.target<sm_90, mma = [warp<f64, 8, 8, 4>]>} {}

// -----

// expected-error @+1 {{sm_80 cannot have 'programmatic_launch', which needs sm_90}}
module attributes {net.target = #net.target<sm_80, features = [programmatic_launch]>} {}

// -----

// expected-error @+1 {{sm_90 cannot have 'wgmma', which needs sm_90a}}
module attributes {net.target = #net.target<sm_90, features = [wgmma, bulk_copy, transaction_barriers]>} {}

// -----

// expected-error @+1 {{'tma' needs 'bulk_copy'}}
module attributes {net.target = #net.target<sm_90, features = [tma, transaction_barriers]>} {}

// -----

// expected-error @+1 {{clusters need 'transaction_barriers'}}
module attributes {net.target = #net.target<sm_90, features = []>} {}

// -----

// expected-error @+1 {{sm_90 has no instruction warpgroup<f16, 64, 256, 16>}}
module attributes {net.target = #net.target<sm_90, mma = [warpgroup<f16, 64, 256, 16>]>} {}

// -----

// expected-error @+1 {{sm_80 has no instruction warp<tf32, 16, 8, 16>}}
module attributes {net.target = #net.target<sm_80, mma = [warp<tf32, 16, 8, 16>]>} {}

// -----

// expected-error @+1 {{sm_90a has no instruction warpgroup<f16, 64, 20, 16>}}
module attributes {net.target = #net.target<sm_90a, mma = [warpgroup<f16, 64, 20, 16>]>} {}

// -----

// expected-error @+1 {{warpgroup<f16, 64, 16, 16> is the second shape for its scope and type}}
module attributes {net.target = #net.target<sm_90a, mma = [warpgroup<f16, 64, 8, 16>, warpgroup<f16, 64, 16, 16>]>} {}

// -----

// expected-error @+1 {{'max_shared_bytes' must be from 1 to 101376 for sm_90, got 232448}}
module attributes {net.target = #net.target<sm_90, max_shared_bytes = 232448>} {}

// -----

// expected-error @+1 {{'multiprocessors' must be from 2 to 1024 for sm_90, got 0}}
module attributes {net.target = #net.target<sm_90, multiprocessors = 0>} {}
