// RUN: ferrule-opt %s --net-differentiate --split-input-file --verify-diagnostics

!t = tensor<4xf32>
// expected-error @+1 {{the update of 's' must come after all outputs}}
func.func @main(%x: !t) -> (!t {net.updates = "s"}, !t) {
  return %x, %x : !t, !t
}

// -----

!t = tensor<4xf32>
// expected-error @+1 {{two results update 's'}}
func.func @main(%x: !t) -> (!t, !t {net.updates = "s"}, !t {net.updates = "s"}) {
  return %x, %x, %x : !t, !t, !t
}

// -----

!t = tensor<4xf32>
// expected-error @+1 {{the update of 's' needs a net.state of 'tensor<4xf32>'}}
func.func @main(%x: !t) -> (!t, !t {net.updates = "s"}) {
  // expected-note @+1 {{but this declares it}}
  %s = net.weight "s" : !t
  return %x, %x : !t, !t
}

// -----

!t = tensor<4xf32>
// expected-error @+1 {{the update of 's' needs a net.state of 'tensor<4xf32>'}}
func.func @main(%x: !t) -> (!t, !t {net.updates = "s"}) {
  // expected-note @+1 {{but this declares it}}
  %s = net.state "s" : tensor<5xf32>
  return %x, %x : !t, !t
}

// -----

!t = tensor<4xf32>
// expected-error @+1 {{net.updates}}
func.func @main(%x: !t) -> (!t, !t {net.updates = 1}) {
  return %x, %x : !t, !t
}

// -----

!t = tensor<4xf32>
// expected-error @+1 {{net.updates}}
func.func @main(%x: !t {net.updates = "s"}) -> !t {
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  // expected-error @+1 {{needs a name}}
  %s = net.state "" : !t
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  // expected-note @+1 {{which was here}}
  %w = net.weight "s" : !t
  // expected-error @+1 {{declares 's' otherwise than before}}
  %s = net.state "s" : !t
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  // expected-note @+1 {{which was here}}
  %0 = net.state "s" starts dense<0.0> : !t
  // expected-error @+1 {{declares 's' otherwise than before}}
  %1 = net.state "s" starts dense<1.0> : !t
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  %s = net.state "s" : !t
  // expected-error @+1 {{must not depend on an input}}
  %p = net.prepared %s : !t
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  %y = net.loop %x count 2 : (!t) -> !t {
  ^bb0(%pass: tensor<i64>, %a: !t):
    // expected-error @+1 {{cannot be inside a net.loop}}
    %g = net.gradient %a wrt %x : (!t, !t) -> !t
    net.yield %g : !t
  }
  return %x : !t
}

// -----

!t = tensor<4xf32>
func.func @main(%x: !t) -> (!t) {
  // expected-error @+1 {{has no gradient rule}}
  %y = net.loop %x count 2 : (!t) -> !t {
  ^bb0(%pass: tensor<i64>, %a: !t):
    %b = net.exp %a : !t
    net.yield %b : !t
  }
  // expected-note @+1 {{the gradient is asked for here}}
  %g = net.gradient %y wrt %x : (!t, !t) -> !t
  return %x : !t
}
