// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @epsilon(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'epsilon' must not be negative}}
  %0 = net.layer_norm %a epsilon -1.0 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @nan_epsilon(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'epsilon' must not be negative}}
  %0 = net.rms_norm %a epsilon 0x7FF8000000000000 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @scale(%a: tensor<2x8xf32>, %b: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the scale must have shape [2, 8], got [8]}}
  %0 = net.layer_norm %a scale %b axis 0 : (tensor<2x8xf32>, tensor<8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @shift(%a: tensor<2x4x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the shift must have shape [8], got [4]}}
  %0 = net.instance_norm %a shift %b channels_last : (tensor<2x4x8xf32>, tensor<4xf32>) -> tensor<2x4x8xf32>
  return
}

// -----

func.func @axis(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis 2 is out of range for a tensor of rank 2}}
  %0 = net.rms_norm %a axis 2 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @rank(%a: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the input needs a batch and channels, got rank 1}}
  %0 = net.instance_norm %a : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @mean(%a: tensor<2x4xf32>, %b: tensor<2xf32>, %c: tensor<4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the mean must have shape [4], got [2]}}
  %0 = net.batch_norm %a mean %b variance %c : (tensor<2x4xf32>, tensor<2xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @variance(%a: tensor<2x4xf32>, %b: tensor<4xf32>, %c: tensor<2xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the variance must have shape [4], got [2]}}
  %0 = net.batch_norm %a mean %b variance %c : (tensor<2x4xf32>, tensor<4xf32>, tensor<2xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @groups(%a: tensor<2x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{3 groups do not divide 4 channels}}
  %0 = net.group_norm %a groups 3 : (tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  return
}

// -----

func.func @reduce_axis(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis -3 is out of range for a tensor of rank 2}}
  %0 = net.reduce sum %a axes [-3] : (tensor<2x8xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @softmax_axes(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis -1 appears twice}}
  %0 = net.softmax %a axes [1, -1] : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @normalize_axis(%a: tensor<2x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis 2 is out of range}}
  %0 = net.normalize %a axes [2] epsilon 0.0 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @normalize_epsilon(%a: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'epsilon' must not be negative}}
  %0 = net.normalize %a axes [0] epsilon -10.0 : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @first_of_a_sum(%x: tensor<4xf32>) -> tensor<f32> {
  // expected-error @+2 {{only a maximum or a minimum has a 'first'}}
  // expected-error @+1 {{failed to infer returned types}}
  %0 = net.reduce sum %x axes [0] first : (tensor<4xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}
