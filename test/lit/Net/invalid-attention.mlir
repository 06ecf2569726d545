// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

!x = tensor<4x8xf32>
func.func @depths(%x: !x, %k: tensor<4x6xf32>) {
  // expected-error @+1 {{needs queries and keys of one depth and type}}
  %y = net.attention %x, %k, %x : (!x, tensor<4x6xf32>, !x) -> !x {
  ^bb0(%s: tensor<4x4xf32>):
    net.yield %s : tensor<4x4xf32>
  }
  return
}

// -----

!x = tensor<4x8xf32>
func.func @lengths(%x: !x, %v: tensor<5x8xf32>) {
  // expected-error @+1 {{has 4 keys, but 5 values}}
  %y = net.attention %x, %x, %v : (!x, !x, tensor<5x8xf32>) -> !x {
  ^bb0(%s: tensor<4x4xf32>):
    net.yield %s : tensor<4x4xf32>
  }
  return
}

// -----

!q = tensor<3x4x8xf32>
!k = tensor<2x4x8xf32>
func.func @heads(%q: !q, %k: !k) {
  // expected-error @+1 {{cannot share 2 key or value heads among 3 query heads}}
  %y = net.attention %q, %k, %k : (!q, !k, !k) -> !q {
  ^bb0(%s: tensor<3x4x4xf32>):
    net.yield %s : tensor<3x4x4xf32>
  }
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @row_op(%x: !x) {
  %y = net.attention %x, %x, %x : (!x, !x, !x) -> !x {
  ^bb0(%s: !s):
    // expected-error @+1 {{is not pointwise, so it cannot change scores}}
    %0 = net.softmax %s axes [0] : (!s) -> !s
    net.yield %0 : !s
  }
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @moved_scores(%x: !x) {
  %y = net.attention %x, %x, %x : (!x, !x, !x) -> !x {
  ^bb0(%s: !s):
    // expected-error @+1 {{reads scores, so it must be elementwise}}
    %0 = net.transpose %s order [1, 0] : (!s) -> !s
    net.yield %0 : !s
  }
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @mask_of_scores(%x: !x) {
  // expected-error @+1 {{does not depend on them}}
  %y = net.attention %x, %x, %x : (!x, !x, !x) -> !x {
  ^bb0(%s: !s):
    %0 = net.compare eq %s, %s : (!s, !s) -> tensor<4x4xi1>
    net.yield %s, %0 : !s, tensor<4x4xi1>
  }
  return
}

// -----

func.func @long_count() {
  // expected-error @+1 {{counts beyond 32 bits}}
  %y = net.iota axis 0 from 2147483640 : tensor<16xi32>
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @no_draws(%x: !x) {
  // expected-error @+1 {{must yield draws exactly if it has dropout}}
  %y = net.attention %x, %x, %x dropout 0.5 : (!x, !x, !x) -> !x {
  ^bb0(%s: !s):
    net.yield %s : !s
  }
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @draws_of_scores(%x: !x) {
  // expected-error @+1 {{needs draws of f32}}
  %y = net.attention %x, %x, %x dropout 0.5 : (!x, !x, !x) -> !x {
  ^bb0(%s: !s):
    net.yield %s, %s : !s, !s
  }
  return
}

// -----

!x = tensor<4x8xf32>
!s = tensor<4x4xf32>
func.func @drops_all(%x: !x, %u: !s) {
  // expected-error @+1 {{needs a dropout rate from 0 to below 1}}
  %y = net.attention %x, %x, %x, %u dropout 1.0 : (!x, !x, !x, !s) -> !x {
  ^bb0(%s: !s, %draws: !s):
    net.yield %s, %draws : !s, !s
  }
  return
}

// -----

!x = tensor<4x8xf16>
!s = tensor<4x4xf32>
func.func @other_probe(%x: !x, %p: tensor<3x8xf16>) {
  // expected-error @+1 {{needs a probe like its queries}}
  %y = net.attention_gradient %x, %x, %x, %p scale 1.0 : (!x, !x, !x, tensor<3x8xf16>) -> !x {
  ^bb0(%s: !s, %t: !s):
    net.yield %s : !s
  }
  return
}

// -----

!x = tensor<4x8xf16>
!s = tensor<4x4xf32>
func.func @three_weights(%x: !x) {
  // expected-error @+1 {{must make one or two weights}}
  %y = net.attention_gradient %x, %x, %x, %x scale 1.0 : (!x, !x, !x, !x) -> !x {
  ^bb0(%s: !s, %t: !s):
    net.yield %s, %t, %s : !s, !s, !s
  }
  return
}

// -----

!x = tensor<4x8xf16>
!s = tensor<4x4xf32>
func.func @two_sums(%x: !x) {
  // expected-error @+1 {{gives a 'tensor<2x4x8xf16>'}}
  %y = net.attention_gradient %x, %x, %x, %x scale 1.0 : (!x, !x, !x, !x) -> !x {
  ^bb0(%s: !s, %t: !s):
    net.yield %s, %t : !s, !s
  }
  return
}
