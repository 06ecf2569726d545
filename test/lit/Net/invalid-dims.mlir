// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'net.dims' must be a list of strings}}
func.func @names(%x: tensor<4xf32> {net.dims = [0]}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// expected-error @+1 {{'net.ranges' must give up to 8 names a range}}
func.func @range(%x: tensor<4xf32>) -> tensor<4xf32> attributes {net.ranges = {n = [9, 1]}} {
  return %x : tensor<4xf32>
}

// -----

func.func @leads(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'net.leads' must list dimensions of 'net.sizes'}}
  %0 = net.exp %x {net.leads = array<i64: 0>} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @size() -> tensor<i32> {
  // expected-error @+1 {{names no dimension of 'net.sizes'}}
  %0 = net.size 0 : tensor<i32>
  return %0 : tensor<i32>
}

// -----

func.func @unknown_dimension(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs, for each axis, -1 or a dimension of 'net.sizes'}}
  %0 = net.expand %x dims [0] : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @expands_no_input(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = net.exp %x : tensor<4xf32>
  // expected-error @+1 {{takes only an input, which nothing else reads}}
  %1 = net.expand %0 dims [-1] : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

func.func @crops_no_output(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{gives only an output}}
  %0 = net.crop %x dims [-1] output 0 : tensor<4xf32>
  %1 = net.exp %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}
