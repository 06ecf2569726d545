// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!x = tensor<5x256xf32>
!w = tensor<8x256xf32>
!y = tensor<5x8xf32>
func.func @rows(%x: !x, %w: !w) {
  // expected-error @+1 {{M is above 4}}
  %y = net.fusion %x, %w schedule(#tile.gemv<channels = 1, lanes = 32, groups = 1>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [256] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<1x255xf32>
!w = tensor<8x255xf32>
!y = tensor<1x8xf32>
func.func @ragged(%x: !x, %w: !w) {
  // expected-error @+1 {{lines of whole vectors}}
  %y = net.fusion %x, %w schedule(#tile.gemv<channels = 1, lanes = 32, groups = 1>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [255] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<1x256xf32>
!w = tensor<8x256xf32>
!y = tensor<1x8xf32>
func.func @half_a_warp(%x: !x, %w: !w) {
  // expected-error @+1 {{must be whole warps}}
  %y = net.fusion %x, %w schedule(#tile.gemv<channels = 1, lanes = 16, groups = 1>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [256] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<1x256xf32>
!w = tensor<8x256xf32>
!y = tensor<1x8xf32>
func.func @odd_lanes(%x: !x, %w: !w) {
  // expected-error @+1 {{'lanes' must be a power of two}}
  %y = net.fusion %x, %w schedule(#tile.gemv<channels = 1, lanes = 48, groups = 2>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [256] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<1x4096xf32>
!w = tensor<8x4096xf32>
!y = tensor<1x8xf32>
func.func @registers(%x: !x, %w: !w) {
  // expected-error @+1 {{at most 32 vectors}}
  %y = net.fusion %x, %w schedule(#tile.gemv<channels = 2, lanes = 32, groups = 1>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [4096] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}
