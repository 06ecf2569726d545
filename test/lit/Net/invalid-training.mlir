// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @sparse_start() {
  // expected-error @+1 {{must start as a dense<...> of its own type}}
  %s = net.state "s" starts sparse<[[0]], [1.0]> : tensor<4xf32>
  return
}

// -----

func.func @start_of_another_type() {
  // expected-error @+1 {{must start as a dense<...> of its own type}}
  %s = "net.state"() <{name = "s", start = dense<1.0> : tensor<2xf32>}> : () -> tensor<4xf32>
  return
}

// -----

func.func @long_generator(%g: tensor<3xi64>) {
  // expected-error @+1 {{takes the seed and the step as a tensor<2xi64>, got 'tensor<3xi64>'}}
  %u = net.random %g stream 0 : (tensor<3xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @narrow_generator(%g: tensor<2xi32>) {
  // expected-error @+1 {{takes the seed and the step as a tensor<2xi64>, got 'tensor<2xi32>'}}
  %u = net.random %g stream 0 : (tensor<2xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @negative_stream(%g: tensor<2xi64>) {
  // expected-error @+1 {{whose value is non-negative}}
  %u = net.random %g stream -1 : (tensor<2xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @narrow_draws(%g: tensor<2xi64>) {
  // expected-error @+1 {{gives fewer than 2^31 elements of f32}}
  %u = net.random %g stream 0 : (tensor<2xi64>) -> tensor<4xf16>
  return
}

// -----

func.func @many_draws(%g: tensor<2xi64>) {
  // expected-error @+1 {{gives fewer than 2^31 elements of f32}}
  %u = net.random %g stream 0 : (tensor<2xi64>) -> tensor<2147483648xf32>
  return
}

// -----

func.func @high_rate(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a rate from 0 to 1}}
  %y = net.dropout %x, %x rate 1.5 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @negative_rate(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a rate from 0 to 1}}
  %y = net.dropout %x, %x rate -0.5 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @nan_rate(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a rate from 0 to 1}}
  %y = net.dropout %x, %x rate 0x7FF8000000000000 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @draws_in_f16(%x: tensor<4xf32>, %u: tensor<4xf16>) {
  // expected-error @+1 {{needs f32 draws that broadcast to [4], got 'tensor<4xf16>'}}
  %y = net.dropout %x, %u rate 0.5 : (tensor<4xf32>, tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @other_draws(%x: tensor<4xf32>, %u: tensor<3xf32>) {
  // expected-error @+1 {{needs f32 draws that broadcast to [4], got 'tensor<3xf32>'}}
  %y = net.dropout %x, %u rate 0.5 : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @larger_draws(%x: tensor<4xf32>, %u: tensor<2x4xf32>) {
  // expected-error @+1 {{needs f32 draws that broadcast to [4], got 'tensor<2x4xf32>'}}
  %y = net.dropout %x, %u rate 0.5 : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @dropout_casts(%x: tensor<4xf32>) {
  // expected-error @+1 {{have same type}}
  %y = net.dropout %x, %x rate 0.5 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf16>
  return
}

// -----

func.func @detached_integers(%x: tensor<2xi64>) {
  // expected-error @+1 {{tensor<2xi64>}}
  %y = net.detach %x : tensor<2xi64>
  return
}

// -----

func.func @no_source(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a result for each source, of the source's type}}
  "net.gradient"(%x) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @gradient_of_another_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a result for each source, of the source's type}}
  %g = net.gradient %x wrt %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @computed_source(%x: tensor<4xf32>) {
  // expected-note @+1 {{this one is computed}}
  %y = net.exp %x : tensor<4xf32>
  // expected-error @+1 {{takes only inputs, weights and states as sources}}
  %g = net.gradient %y wrt %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{net.gpu}}
module attributes {net.gpu = "sm_80"} {}
