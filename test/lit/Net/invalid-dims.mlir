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

func.func @work(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'net.work' must}}
  %0 = net.exp %x {net.work = [1]} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

module attributes {net.sizes = {n = [1, 4, 2, 1]}} {
  func.func @size() -> tensor<i32> {
    // expected-error @+1 {{has 'm + 1', which is no extent of the model's dimensions}}
    %0 = net.size "m + 1" : tensor<i32>
    return %0 : tensor<i32>
  }
}

// -----

module attributes {net.sizes = {n = [1, 4, 2, 1]}} {
  func.func @present() -> tensor<4x2xi1> {
    // expected-error @+1 {{for each of 2 axes}}
    %0 = net.present ["n"] : tensor<4x2xi1>
    return %0 : tensor<4x2xi1>
  }
}
