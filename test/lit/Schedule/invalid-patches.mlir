// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @strided(%x: !x, %w: !w) {
  // expected-error @+1 {{'slide' is for a convolution of stride 1}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, slide = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, 2 * x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @taps_run_backwards(%x: !x, %w: !w) {
  // expected-error @+1 {{'slide' is for a convolution of stride 1}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, slide = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x - t + 2, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @strict(%x: !x, %w: !w) {
  // expected-error @+1 {{'slide' is for a convolution of stride 1}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, strict = true, slide = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @gathered_weights(%x: !x, %w: !w) {
  // expected-error @+1 {{'slide' is for a convolution of stride 1}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, producers = 1, gather = true, slide = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @bulk_drain(%x: !x, %w: !w) {
  // expected-error @+1 {{bulk}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = bulk, slide = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @lines_do_not_divide(%x: !x, %w: !w) {
  // expected-error @+1 {{its tile must divide}}
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 1, positions = 1, lines = 3>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<2x64x16xf32>
!w = tensor<16x3x16xf32>
!y = tensor<2x30x16xf32>
func.func @positions_cross_lines(%x: !x, %w: !w) {
  // expected-error @+1 {{its tile must divide}}
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 1, positions = 4, lines = 2>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(n, x, f, t, c) -> (n, x + t, c)>,
        %b by affine_map<(n, x, f, t, c) -> (f, t, c)> over [3, 16] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}
