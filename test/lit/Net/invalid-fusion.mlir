// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

!m = tensor<4x4xf32>
func.func @result_type(%x: !m) {
  // expected-error @+1 {{must end by yielding a 'tensor<16xf32>'}}
  %y = net.fusion %x : (!m) -> tensor<16xf32> {
  ^bb0(%a: !m):
    net.yield %a : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @argument_type(%x: !m) {
  // expected-error @+1 {{needs a block argument for each input, of the input's type}}
  %y = net.fusion %x : (!m) -> tensor<16xf32> {
  ^bb0(%a: tensor<16xf32>):
    net.yield %a : tensor<16xf32>
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @layer_op(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-error @+1 {{is not a general form, so it cannot be fused}}
    %0 = net.layer_norm %a : (!m) -> !m
    net.yield %0 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @stored_constant(%x: !m) {
  %y = net.fusion %x : (!m) -> tensor<2xf32> {
  ^bb0(%a: !m):
    // expected-error @+1 {{is not a general form}}
    %0 = net.constant dense<[1.0, 2.0]> : tensor<2xf32>
    net.yield %0 : tensor<2xf32>
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @dead_op(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-error @+1 {{is fused, but its result is not used}}
    %0 = net.exp %a : !m
    net.yield %a : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @two_row_ops(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.softmax %0 axes [0] : (!m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @product_as_second_operand(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %0 by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @three_contractions(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [4] : (!m, !m) -> !m
    // expected-note @+1 {{the anchor is here}}
    %1 = net.contract %0 by #lhs, %a by #rhs over [4] : (!m, !m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %2 = net.contract %1 by #lhs, %a by #rhs over [4] : (!m, !m) -> !m
    net.yield %2 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @middle_used_twice(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by #lhs, %a by #rhs over [4] : (!m, !m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.contract %0 by #lhs, %a by #rhs over [4] : (!m, !m) -> !m
    %2 = net.add %0, %1 : (!m, !m) -> !m
    net.yield %2 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @contraction_after_row_op(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.contract %0 by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @unrelated_anchors(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.softmax %a axes [0] : (!m) -> !m
    %2 = net.add %0, %1 : (!m, !m) -> !m
    net.yield %2 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @slice_after_anchor(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.slice %0 start [3, 0] step [-1, 1] : (!m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @two_orders(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    %1 = net.transpose %0 order [1, 0] : (!m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %2 = net.add %0, %1 : (!m, !m) -> !m
    net.yield %2 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @value_skips_row_op(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.softmax %0 axes [0] : (!m) -> !m
    %2 = net.add %0, %1 : (!m, !m) -> !m
    net.yield %2 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @anchor_is_broadcast(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.reduce sum %a axes [0] : (!m) -> tensor<4xf32>
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.add %0, %a : (tensor<4xf32>, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @no_result(%x: !m) {
  // expected-error @+1 {{needs a result}}
  net.fusion %x : (!m) -> () {
  ^bb0(%a: !m):
    "net.yield"() : () -> ()
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @result_beside_the_anchor(%x: !m) {
  // expected-error @+1 {{has several results, so all must come from an anchor}}
  %y:2 = net.fusion %x : (!m) -> (!m, !m) {
  ^bb0(%a: !m):
    %0 = net.softmax %a axes [1] : (!m) -> !m
    %1 = net.exp %a : !m
    net.yield %0, %1 : !m, !m
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @strided_slice(%x: !m) {
  %y = net.fusion %x : (!m) -> tensor<4x2xf32> {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %1 = net.slice %0 start [0, 0] step [1, 2] : (!m) -> tensor<4x2xf32>
    net.yield %1 : tensor<4x2xf32>
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @slices_meet(%x: !m) {
  %y = net.fusion %x : (!m) -> tensor<4x2xf32> {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.softmax %a axes [1] : (!m) -> !m
    %1 = net.slice %0 start [0, 0] : (!m) -> tensor<4x2xf32>
    %2 = net.slice %0 start [0, 2] : (!m) -> tensor<4x2xf32>
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %3 = net.mul %1, %2 : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
    net.yield %3 : tensor<4x2xf32>
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @row_op_after_slice(%x: !m) {
  %y = net.fusion %x : (!m) -> tensor<4x2xf32> {
  ^bb0(%a: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)> over [4] : (!m, !m) -> !m
    %1 = net.slice %0 start [0, 0] : (!m) -> tensor<4x2xf32>
    // expected-error @+1 {{cannot follow the anchor in one kernel}}
    %2 = net.softmax %1 axes [1] : (tensor<4x2xf32>) -> tensor<4x2xf32>
    net.yield %2 : tensor<4x2xf32>
  }
  return
}

// -----

!m = tensor<4x4xf32>
func.func @norm_with_no_product(%x: !m) {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    // expected-error @+1 {{can only lead to a contraction's first operand}}
    %0 = net.prenormalize %a epsilon 1.0e-5 : (!m) -> !m
    net.yield %0 : !m
  }
  return
}
