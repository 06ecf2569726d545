// Schedules are checked against the attribute's features, MMA shapes and limits.
// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = "sm_90"} {
  func.func @multicast(%x: !x) {
    // expected-error @+1 {{'multicast' needs bulk copies of weights}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true, multicast = 2>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = #net.target<sm_90, features = [transaction_barriers]>} {
  func.func @split(%x: !x) {
    // expected-error @+1 {{'split' needs the target's feature 'bulk_copy'}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true, split = 2>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = #net.target<sm_90, max_cluster = 2>} {
  func.func @cluster(%x: !x) {
    // expected-error @+1 {{the target's clusters are too small}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true, split = 4>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = #net.target<sm_90, mma = [warp<bf16, 16, 8, 16>]>} {
  func.func @type(%x: !x) {
    // expected-error @+1 {{the target has no MMA shape for it}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = #net.target<sm_90a, mma = [warpgroup<f16, 64, 32, 16>]>} {
  func.func @width(%x: !x) {
    // expected-error @+1 {{the target has no MMA shape for it}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!y = tensor<256x256xf16>
module attributes {net.target = #net.target<sm_90a, max_shared_bytes = 16384>} {
  func.func @shared(%x: !x) {
    // expected-error @+1 {{it needs too much shared memory}}
    %y = net.fusion %x schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 2, consumers = 1, drain = direct>) : (!x) -> !y {
    ^bb0(%a: !x):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !x) -> !y
      net.yield %0 : !y
    }
    return
  }
}
