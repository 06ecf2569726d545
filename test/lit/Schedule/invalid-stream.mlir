// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!y = tensor<4x8xf32>
func.func @no_contraction(%x: !y) {
  // expected-error @+1 {{it is for one contraction}}
  %y = net.fusion %x schedule(#tile.stream<channels = 1, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = none>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.softmax %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @channels(%x: !x, %w: !w) {
  // expected-error @+1 {{'channels' must divide the output channels of a group}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 3, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @positions(%x: !x, %w: !w) {
  // expected-error @+1 {{'positions' must divide the output positions}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 3, lanes = 1, groups = 1, unroll = 1, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @unroll(%x: !x, %w: !w) {
  // expected-error @+1 {{'unroll' must divide the steps along the depth that are not stashed}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 32, groups = 1, unroll = 4, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @threads(%x: !x, %w: !w) {
  // expected-error @+1 {{a block would have too many threads}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 64, groups = 8, unroll = 1, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @needless_exchange(%x: !x, %w: !w) {
  // expected-error @+1 {{there must be an exchange if and only if a row op follows}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = global>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @missing_exchange(%x: !x, %w: !w) {
  // expected-error @+1 {{there must be an exchange if and only if a row op follows}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<17x64xf32>
!y = tensor<4x17xf32>
func.func @cluster(%x: !x, %w: !w) {
  // expected-error @+1 {{more blocks share a row than a cluster can have}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = cluster>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<1024x64xf32>
!y = tensor<64x1024xf32>
func.func @shared_memory(%x: !x, %w: !w) {
  // expected-error @+1 {{a block would need too much shared memory}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 32, positions = 64, lanes = 1, groups = 32, unroll = 1, exchange = none>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @all_stashed(%x: !x, %w: !w) {
  // expected-error @+1 {{'stashed' must be less than the steps along the depth}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 4, positions = 1, lanes = 32, groups = 1, unroll = 1, exchange = none, stashed = 2>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @stashed_scalars(%x: !x, %w: !w) {
  // expected-error @+1 {{'stashed' needs a multiple of 16 bytes of weights in a step}}
  %y = net.fusion %x, %w schedule(#tile.stream<channels = 1, positions = 1, lanes = 32, groups = 1, unroll = 1, exchange = none, stashed = 1>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}
