// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x64xf32>
func.func @no_contraction(%x: !x, %w: !w) {
  // expected-error @+1 {{it is for one contraction}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    net.yield %a : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @row_op(%x: !x, %w: !w) {
  // expected-error @+1 {{a row op needs all columns in one block's tile}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [1] : (!y) -> !y
    net.yield %1 : !y
  }
  return
}

// -----

!x = tensor<64x64xf16>
!w = tensor<32x64xf16>
!y = tensor<64x32xf16>
func.func @shallow(%x: !x, %w: !w) {
  // expected-error @+1 {{'depth' must come to 32, 64 or 128 bytes}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 8, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @deep(%x: !x, %w: !w) {
  // expected-error @+1 {{'depth' must come to 32, 64 or 128 bytes}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 64, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf16>
!w = tensor<32x64xf16>
!y = tensor<64x32xf16>
func.func @strict_f16(%x: !x, %w: !w) {
  // expected-error @+1 {{'strict' is for f32}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, strict = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @idle_producers(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs 'producers' exactly if threads gather an operand}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, producers = 1>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

// TMA needs rows of whole 16 bytes.
!x = tensor<64x63xf32>
!w = tensor<32x63xf32>
!y = tensor<64x32xf32>
func.func @no_producers(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs 'producers' exactly if threads gather an operand}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [63] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf16>
!w = tensor<64x32xf16>
!y = tensor<64x32xf16>
func.func @transposed_weights(%x: !x, %w: !w) {
  // expected-error @+1 {{'columns' must be a multiple of 16 for weights in this order}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 24, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (k, n)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

// The second step of a group would read the next group's channels.
!x = tensor<66x48xf32>
!w = tensor<2x16x3x24xf32>
!y = tensor<64x2x16xf32>
func.func @groups(%x: !x, %w: !w) {
  // expected-error @+1 {{'depth' must divide a group's channels}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(p, g, o, t, c) -> (p + t, g * 24 + c)>,
        %b by affine_map<(p, g, o, t, c) -> (g, o, t, c)>
        over [3, 24] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @multicast_gathered(%x: !x, %w: !w) {
  // expected-error @+1 {{'multicast' needs bulk copies of weights that it can halve}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, producers = 1, multicast = 2, gather = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @multicast_odd(%x: !x, %w: !w) {
  // expected-error @+1 {{'multicast' needs bulk copies of weights that it can halve}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 24, depth = 16, stages = 2, consumers = 1, drain = direct, multicast = 2>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @split_steps(%x: !x, %w: !w) {
  // expected-error @+1 {{'split' must divide the number of steps}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 24, depth = 16, stages = 2, consumers = 1, drain = direct, split = 3>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @split_columns(%x: !x, %w: !w) {
  // expected-error @+1 {{'split' must leave each block a multiple of 8 columns}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, split = 4>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<30x64xf32>
!y = tensor<64x30xf32>
func.func @bulk_ragged(%x: !x, %w: !w) {
  // expected-error @+1 {{TMA cannot store this result}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = bulk>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf16>
!w = tensor<32x64xf16>
!y = tensor<64x32xf16>
func.func @bulk_narrow(%x: !x, %w: !w) {
  // expected-error @+1 {{TMA cannot store this result}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 8, depth = 16, stages = 2, consumers = 1, drain = bulk>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @one_stage(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs two 'stages'}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 16, depth = 16, stages = 1, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @many_stages(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs too much shared memory}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 64, depth = 32, stages = 16, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

// The stages fit, but the partial sums that take their place do not.
!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @partial_sums(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs too much shared memory}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 128, columns = 256, depth = 16, stages = 2, consumers = 2, drain = direct, split = 2>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @many_sums(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs too many registers}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 128, columns = 256, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<32x64xf32>
!y = tensor<64x32xf32>
func.func @many_threads(%x: !x, %w: !w) {
  // expected-error @+1 {{it needs too many registers}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 256, columns = 128, depth = 32, stages = 4, consumers = 4, drain = direct, producers = 4, gather = true>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<64x64xf32>
!y = tensor<64x64xf32>
func.func @reduction(%x: !x, %w: !w) {
  // expected-error @+1 {{its row op must be a softmax or a norm}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 64, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> tensor<64xf32> {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    %1 = net.reduce sum %0 axes [1] : (!y) -> tensor<64xf32>
    net.yield %1 : tensor<64xf32>
  }
  return
}

// -----

!x = tensor<64x64xf32>
!w = tensor<264x64xf32>
!y = tensor<64x264xf32>
func.func @long_rows(%x: !x, %w: !w) {
  // expected-error @+1 {{a tile holds rows of at most 256 columns}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 64, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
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
!w = tensor<64x64xf32>
!y = tensor<64x64xf32>
func.func @along_columns(%x: !x, %w: !w) {
  // expected-error @+1 {{the row op's rows are not the product's}}
  %y = net.fusion %x, %w schedule(#tile.gemm<rows = 64, columns = 64, depth = 16, stages = 2, consumers = 1, drain = direct>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    %1 = net.softmax %0 axes [0] : (!y) -> !y
    net.yield %1 : !y
  }
  return
}
