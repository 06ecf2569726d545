// RUN: ferrule-opt %s --net-flatten-loops --split-input-file --verify-diagnostics

!t = tensor<8xf32>
!b = tensor<i1>
func.func @several_booleans(%c: tensor<2xi1>, %x: !t) {
  // expected-error @+1 {{must be one boolean}}
  %y = net.if %c : (tensor<2xi1>) -> !t {
    net.yield %x : !t
  } else {
    net.yield %x : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @branches_differ(%c: !b, %x: !t) {
  // expected-error @+1 {{must end each region by yielding}}
  %y = net.if %c : (!b) -> !t {
    net.yield %x : !t
  } else {
    net.yield %c : !b
  }
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @no_result(%c: !b, %x: !t) {
  // expected-error @+1 {{needs a result}}
  net.if %c : (!b) -> () {
    net.yield %x : !t
  } else {
    net.yield %x : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @no_next_condition(%c: !b, %x: !t) {
  // expected-error @+1 {{must end by yielding a condition and then}}
  %y = net.while %c, %x : (!b, !t) -> !t {
  ^bb0(%i: tensor<i64>, %v: !t):
    net.yield %v : !t
  }
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @body_takes_another_type(%c: !b, %x: !t) {
  // expected-error @+1 {{its body takes}}
  %y = net.while %c, %x : (!b, !t) -> !t {
  ^bb0(%i: tensor<i64>, %v: !b):
    net.yield %v, %x : !b, !t
  }
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @condition_not_first(%x: !t) {
  // expected-error @+1 {{must first carry a tensor<i1>}}
  %i, %v = net.enter %x count 1 id 0 conditional : (!t) -> (tensor<i64>, !t)
  return
}

// -----

!t = tensor<8xf32>
!b = tensor<i1>
func.func @stacks(%c: !b, %x: !t) {
  %i, %v = net.enter %c count 1 id 0 conditional : (!b) -> (tensor<i64>, !b)
  // expected-error @+1 {{cannot stack values}}
  %y:2 = net.leave %v, %x at %i : (!b, !t, tensor<i64>) -> (!b, tensor<1x8xf32>)
  return
}
