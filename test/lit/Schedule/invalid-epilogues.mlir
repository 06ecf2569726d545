// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @staged(%x: !x, %w: !w, %m: !m) {
  // expected-error @+1 {{need the accumulators' own layout}}
  %y = net.fusion %x, %w, %m schedule(#tile.gemm<rows = 64, depth = 16, stages = 2, consumers = 1, columns = 16, drain = staged>) : (!x, !w, !m) -> !x {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.swap %0 distance 8 : !x
    net.yield %1 : !x
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @parted_pair(%x: !x, %w: !w, %m: !m) {
  // expected-error @+1 {{both columns of each swapped pair}}
  %y = net.fusion %x, %w, %m schedule(#tile.gemm<rows = 64, depth = 16, stages = 2, consumers = 1, columns = 24, drain = direct>) : (!x, !w, !m) -> !x {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.swap %0 distance 8 : !x
    net.yield %1 : !x
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @direct(%x: !x, %w: !w, %m: !m) {
  // expected-error @+1 {{it is for a contraction alone}}
  %y = net.fusion %x, %w, %m schedule(#tile.direct<threads = 32, channels = 1, positions = 1>) : (!x, !w, !m) -> !x {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.swap %0 distance 8 : !x
    net.yield %1 : !x
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @parted_part(%x: !x, %w: !w, %m: !m) {
  // expected-error @+1 {{a block must have whole parts}}
  %y:2 = net.fusion %x, %w, %m schedule(#tile.gemm<rows = 64, depth = 16, stages = 2, consumers = 1, columns = 24, drain = direct>) : (!x, !w, !m) -> (!x, !m) {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.moments %0 length 16 centered : (!x) -> !m
    net.yield %0, %1 : !x, !m
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!i = tensor<1x64x32xf16>
!m = tensor<8x1x1x3xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @other_tiles(%x: !x, %w: !w) {
  // expected-error @+1 {{its tiles must be those whose moments are stored}}
  %y:2 = net.fusion %x, %w schedule(#tile.gemm<rows = 128, depth = 16, stages = 2, consumers = 1, columns = 16, drain = direct>) : (!x, !w) -> (!x, !m) {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %i = net.reshape %0 : (!x) -> !i
    %m = net.tile_moments %i grid [64] rows 64 columns 4 : (!i) -> !m
    net.yield %0, %m : !x, !m
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!i = tensor<1x64x32xf16>
!m = tensor<8x1x1x3xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @other_order(%x: !x, %w: !w) {
  // expected-error @+1 {{need the product's positions and channels}}
  %y:2 = net.fusion %x, %w schedule(#tile.gemm<rows = 64, depth = 16, stages = 2, consumers = 1, columns = 16, drain = direct>) : (!x, !w) -> (!x, !m) {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %t = net.transpose %0 order [1, 0] : (!x) -> tensor<32x64xf16>
    %i = net.reshape %t : (tensor<32x64xf16>) -> !i
    %m = net.tile_moments %i grid [64] rows 64 columns 4 : (!i) -> !m
    net.yield %0, %m : !x, !m
  }
  return
}

// -----

!m = tensor<4x6x3xf32>
!s = tensor<4x1x3xf32>
func.func @parted_moments(%m: !m) {
  // expected-error @+1 {{the 3 'rows' that hold a tile's moments}}
  %s = net.fusion %m schedule(#tile.rows<threads = 32, lanes = 1, vector = 1>) : (!m) -> !s {
  ^bb0(%a: !m):
    %0 = net.merge_tile_moments %a axes [1] : (!m) -> !s
    net.yield %0 : !s
  }
  return
}
