// RUN: ferrule-opt %s --net-flatten-loops --split-input-file --verify-diagnostics

!t = tensor<8xf32>
!i = tensor<i64>
func.func @no_passes(%x: !t) {
  // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
  %y = net.loop %x count 0 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    net.yield %c : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @too_many_passes(%x: !t) {
  // expected-error @+1 {{maximum value is 1048576}}
  %y = net.loop %x count 1048577 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    net.yield %c : !t
  }
  return
}

// -----

!i = tensor<i64>
func.func @nothing_carried() {
  // expected-error @+1 {{must carry or stack at least one value}}
  net.loop count 3 : () -> () {
  ^bb0(%iteration: !i):
    "net.yield"() : () -> ()
  }
  return
}

// -----

!t = tensor<8xf32>
func.func @no_pass(%x: !t) {
  // expected-error @+1 {{must first give the number of the iteration, as a 'tensor<i64>'}}
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%c: !t):
    net.yield %c : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!u = tensor<4xf32>
!i = tensor<i64>
func.func @body_takes_another(%x: !t) {
  // expected-error @+1 {{but its body takes ('tensor<4xf32>')}}
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !u):
    net.yield %x : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @body_yields_more(%x: !t) {
  // expected-error @+1 {{should give ('tensor<8xf32>', 'tensor<3x8xf32>'), but its results are ('tensor<8xf32>')}}
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    net.yield %c, %c : !t, !t
  }
  return
}

// -----

!t = tensor<8xf32>
!u = tensor<4xf32>
!i = tensor<i64>
func.func @other_results(%x: !t) {
  // expected-error @+1 {{but its results are ('tensor<4xf32>')}}
  %y = net.loop %x count 3 : (!t) -> !u {
  ^bb0(%iteration: !i, %c: !t):
    net.yield %c : !t
  }
  return
}

// -----

!t = tensor<8xf32>
func.func @enter_without_pass(%x: !t) {
  // expected-error @+1 {{must first give the number of the iteration}}
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!t, !t)
  return
}

// -----

!t = tensor<8xf32>
!u = tensor<4xf32>
!i = tensor<i64>
func.func @enter_gives_another(%x: !t) {
  // expected-error @+1 {{but gives ('tensor<4xf32>')}}
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !u)
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @within_no_loop(%x: !t, %n: !i) {
  // expected-error @+1 {{needs the iteration that a net.enter gives}}
  %iteration, %c = net.enter %x within %n count 3 id 0 : (!t, !i) -> (!i, !t)
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @each_of_no_loop(%table: tensor<3x8xf32>, %iteration: !i) {
  // expected-error @+1 {{needs the iteration that a net.enter gives}}
  %row = net.each %table at %iteration : (tensor<3x8xf32>, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @few_rows(%x: !t, %table: tensor<2x8xf32>) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{needs a table with at least 3 rows}}
  %row = net.each %table at %iteration : (tensor<2x8xf32>, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @short_rows(%x: !t, %table: tensor<3x4xf32>) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
  %row = net.each %table at %iteration : (tensor<3x4xf32>, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @unaligned_rows(%x: !t, %table: tensor<3x9xf32>) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
  %row = net.each %table at %iteration : (tensor<3x9xf32>, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @rows_of_another_type(%x: !t, %table: tensor<3x8xi32>) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
  %row = net.each %table at %iteration : (tensor<3x8xi32>, !i) -> !t
  return
}

// -----

!i = tensor<i64>
func.func @leave_at_carried_value(%n: !i) {
  %iteration, %c = net.enter %n count 3 id 0 : (!i) -> (!i, !i)
  // expected-error @+1 {{needs the iteration that a net.enter gives}}
  %y = net.leave %c at %c : (!i, !i) -> !i
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @two_ends(%x: !t) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{ends a loop that has another end}}
  %y = net.leave %c at %iteration : (!t, !i) -> !t
  %z = net.leave %x at %iteration : (!t, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!u = tensor<4xf32>
!i = tensor<i64>
func.func @leave_is_given_another(%x: !t, %z: !u) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{but is given ('tensor<4xf32>')}}
  %y = net.leave %z at %iteration : (!u, !i) -> !t
  return
}

// -----

!t = tensor<8xf32>
!u = tensor<4xf32>
!i = tensor<i64>
func.func @leave_gives_another(%x: !t) {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-error @+1 {{but its results are ('tensor<4xf32>')}}
  %y = net.leave %c at %iteration : (!t, !i) -> !u
  return
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @value_escapes(%x: !t) -> !t {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-note @+1 {{the value is made here}}
  %y = net.neg %c : !t
  // expected-error @+1 {{uses a value outside the loop that makes it}}
  return %y : !t
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @two_loops_meet(%x: !t) -> !t {
  // expected-note @+1 {{the value is made here}}
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  %other, %d = net.enter %x count 3 id 1 : (!t) -> (!i, !t)
  // expected-error @+1 {{uses a value outside the loop that makes it}}
  %sum = net.add %d, %c : (!t, !t) -> !t
  %y = net.leave %sum at %other : (!t, !i) -> !t
  return %y : !t
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @table_from_its_own_loop(%x: !t) -> !t {
  %iteration, %c = net.enter %x count 3 id 0 : (!t) -> (!i, !t)
  // expected-note @+1 {{the value is made here}}
  %table = net.broadcast %c : (!t) -> tensor<3x8xf32>
  // expected-error @+1 {{uses a value outside the loop that makes it}}
  %row = net.each %table at %iteration : (tensor<3x8xf32>, !i) -> !t
  %y = net.leave %row at %iteration : (!t, !i) -> !t
  return %y : !t
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @prepared_in_loop(%x: !t) -> !t {
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    %w = net.weight "w" : !t
    // expected-error @+1 {{cannot be inside a net.loop}}
    %p = net.prepared %w : !t
    net.yield %p : !t
  }
  return %y : !t
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @foreign_op_in_loop(%x: !t) -> !t {
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    // expected-error @+1 {{is not a net op}}
    %n = arith.negf %c : !t
    net.yield %n : !t
  }
  return %y : !t
}

// -----

!t = tensor<8xf32>
!i = tensor<i64>
func.func @other_terminator(%x: !t) {
  // expected-error @+1 {{must end by yielding the carried values}}
  %y = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%iteration: !i, %c: !t):
    llvm.unreachable
  }
  return
}
