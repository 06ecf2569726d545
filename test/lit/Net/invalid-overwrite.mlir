// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

!t = tensor<10x4xf32>
!p = tensor<2xi32>
!u = tensor<2x4xf32>
func.func @count(%t: !t, %p: !p, %u: !u) {
  // expected-error @+1 {{needs an update for each place}}
  %0 = net.overwrite %t, %p, %u axis 1 : (!t, !p, !u) -> !t
  return
}

// -----

!t = tensor<10x4xf32>
!p = tensor<2xi32>
!u = tensor<2x4xf32>
func.func @slices(%t: tensor<9xf32>, %p: !p, %u: !u) {
  // expected-error @+1 {{needs a table of whole slices}}
  %0 = net.overwrite %t, %p, %u axis 0 : (tensor<9xf32>, !p, !u) -> tensor<9xf32>
  return
}

// -----

!t = tensor<10x4xf32>
!p = tensor<2xi32>
!u = tensor<2x4xf32>
func.func @read_in_its_kernel(%t: !t, %p: !p, %u: !u) {
  %y = net.fusion %t, %p, %u : (!t, !p, !u) -> !t {
  ^bb0(%a: !t, %b: !p, %c: !u):
    // expected-error @+1 {{can only be a result of the kernel}}
    %0 = net.overwrite %a, %b, %c axis 0 : (!t, !p, !u) -> !t
    %1 = net.neg %0 : !t
    net.yield %1 : !t
  }
  return
}

// -----

!t = tensor<10x4xf32>
!p = tensor<2xi32>
!u = tensor<2x4xf32>
func.func @computed_table(%t: !t, %p: !p, %u: !u) {
  %y = net.fusion %t, %p, %u : (!t, !p, !u) -> !t {
  ^bb0(%a: !t, %b: !p, %c: !u):
    %0 = net.neg %a : !t
    // expected-error @+1 {{its table must be an input}}
    %1 = net.overwrite %0, %b, %c axis 0 : (!t, !p, !u) -> !t
    net.yield %1 : !t
  }
  return
}
