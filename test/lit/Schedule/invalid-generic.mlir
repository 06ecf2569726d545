// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

!y = tensor<4x8xf32>
func.func @not_a_schedule(%x: !y) {
  // expected-error @+1 {{cannot use "fast" here: it is not a schedule}}
  %y = net.fusion %x schedule("fast") : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<4x8xf32>
func.func @pointwise_on_rows(%x: !y) {
  // expected-error @+1 {{it is for fusions with no anchor}}
  %y = net.fusion %x schedule(#tile.pointwise<threads = 32, vector = 1>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.softmax %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<3x6xf32>
func.func @pointwise_vector(%x: !y) {
  // expected-error @+1 {{'vector' must divide the number of elements}}
  %y = net.fusion %x schedule(#tile.pointwise<threads = 32, vector = 4>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<4x8xf32>
func.func @rows_without_anchor(%x: !y) {
  // expected-error @+1 {{it is for a row op alone}}
  %y = net.fusion %x schedule(#tile.rows<threads = 32, lanes = 1, vector = 1>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @rows_after_contraction(%x: !x, %w: !w) {
  // expected-error @+1 {{it is for a row op alone}}
  %y = net.fusion %x, %w schedule(#tile.rows<threads = 32, lanes = 1, vector = 1>)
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

!y = tensor<4x8xf32>
func.func @rows_split(%x: !y) {
  // expected-error @+1 {{'split' is for a reduction}}
  %y = net.fusion %x schedule(#tile.rows<threads = 32, lanes = 1, vector = 4, split = 2>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.softmax %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<4x8xf32>
func.func @several_rows_of_a_softmax(%x: !y) {
  // expected-error @+1 {{'rows' is for a reduction, and must divide its results}}
  %y = net.fusion %x schedule(#tile.rows<threads = 32, lanes = 1, vector = 1, rows = 2>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.softmax %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<4x8xf32>
func.func @direct_without_anchor(%x: !y) {
  // expected-error @+1 {{it is for a contraction alone}}
  %y = net.fusion %x schedule(#tile.direct<threads = 32, channels = 1, positions = 1>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @direct_before_rows(%x: !x, %w: !w) {
  // expected-error @+1 {{it is for a contraction alone}}
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 1, positions = 1>)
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
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>
func.func @direct_channels(%x: !x, %w: !w) {
  // expected-error @+1 {{its tile must divide a group's channels and the positions}}
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 3, positions = 1>)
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
func.func @direct_positions(%x: !x, %w: !w) {
  // expected-error @+1 {{its tile must divide a group's channels and the positions}}
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 1, positions = 3>)
      : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %b by affine_map<(m, n, k) -> (n, k)>
        over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<3x6xf32>
func.func @transposing_dim(%x: !y) {
  // expected-error @+1 {{'dim' must be a dimension of the result before the last}}
  %y = net.fusion %x schedule(#tile.transposing<dim = 1, vector = 1>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<3x6xf32>
func.func @transposing_vector(%x: !y) {
  // expected-error @+1 {{'vector' must divide the last dimension}}
  %y = net.fusion %x schedule(#tile.transposing<dim = 0, vector = 4>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.exp %a : !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<3x6xf32>
func.func @transposing_on_rows(%x: !y) {
  // expected-error @+1 {{it is for fusions with no anchor}}
  %y = net.fusion %x schedule(#tile.transposing<dim = 0, vector = 1>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.softmax %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<4x9xi32>
func.func @short_sort(%x: !y) {
  // expected-error @+1 {{a sort's lanes must hold the least power of two that its row fits in}}
  %y = net.fusion %x schedule(#tile.rows<threads = 32, lanes = 4, vector = 2>) : (!y) -> !y {
  ^bb0(%a: !y):
    %0 = net.sort %a axes [1] : (!y) -> !y
    net.yield %0 : !y
  }
  return
}

// -----

!y = tensor<3x8xf32>
func.func @odd_lines(%x: !y) {
  // expected-error @+1 {{'lines' must divide the lines, and 'vector' their length}}
  %y = net.fusion %x schedule(#tile.pointwise<threads = 32, vector = 4, lines = 2>) : (!y) -> !y {
  ^bb0(%a: !y):
    net.yield %a : !y
  }
  return
}
