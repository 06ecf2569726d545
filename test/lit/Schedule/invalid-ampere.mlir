// Each of these schedules suits Hopper.
// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics
// RUN: sed s/sm_80/sm_90a/ %s | ferrule-opt --tile-schedule --split-input-file

!x = tensor<256x512xf16>
!w = tensor<32x512xf16>
!y = tensor<256x32xf16>
module attributes {net.target = "sm_80"} {
  func.func @split(%x: !x, %w: !w) {
    // expected-error @+1 {{the target has no clusters}}
    %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 32, depth = 64, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true, split = 2>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!w = tensor<32x512xf16>
!y = tensor<256x32xf16>
module attributes {net.target = "sm_80"} {
  func.func @multicast(%x: !x, %w: !w) {
    // expected-error @+1 {{the target has no clusters}}
    %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 32, depth = 64, stages = 2, consumers = 1, drain = direct, multicast = 2>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!w = tensor<32x512xf16>
!y = tensor<256x32xf16>
module attributes {net.target = "sm_80"} {
  func.func @no_producers(%x: !x, %w: !w) {
    // expected-error @+1 {{it needs 'producers' exactly if threads gather an operand}}
    %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 32, depth = 64, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!w = tensor<32x512xf16>
!y = tensor<256x32xf16>
module attributes {net.target = "sm_80"} {
  func.func @bulk_drain(%x: !x, %w: !w) {
    // expected-error @+1 {{TMA cannot store this result}}
    %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 32, depth = 64, stages = 2, consumers = 1, drain = bulk, producers = 1, gather = true>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<256x512xf16>
!w = tensor<64x512xf16>
!y = tensor<256x64xf16>
module attributes {net.target = "sm_80"} {
  func.func @shared_memory(%x: !x, %w: !w) {
    // expected-error @+1 {{it needs too much shared memory}}
    %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 64, depth = 64, stages = 8, consumers = 1, drain = direct, producers = 1, gather = true>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      net.yield %0 : !y
    }
    return
  }
}

// -----

!x = tensor<4x512xf16>
!w = tensor<2x512xf16>
!y = tensor<4x2xf16>
module attributes {net.target = "sm_80"} {
  func.func @exchange(%x: !x, %w: !w) {
    // expected-error @+1 {{more blocks share a row than a cluster can have}}
    %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 32, groups = 1, unroll = 1, exchange = cluster>) : (!x, !w) -> !y {
    ^bb0(%a: !x, %b: !w):
      %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
          over [512] : (!x, !w) -> !y
      %1 = net.softmax %0 axes [1] : (!y) -> !y
      net.yield %1 : !y
    }
    return
  }
}
