// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @axis(%x: tensor<4xf32>, %i: tensor<2xi32>) {
  // expected-error @+2 {{axis 1}}
  // expected-error @+1 {{failed to infer returned types}}
  %y = net.gather %x, %i axis 1 : (tensor<4xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @float_indices(%x: tensor<4xf32>) {
  // expected-error @+1 {{tensor of i32 or i64}}
  %y = net.gather %x, %x axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}
