// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @matmul_types(%a: tensor<2x3xf32>, %b: tensor<3x4xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf16>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_rank(%a: tensor<3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{both operands need rank 2 or more, got 1 and 2}}
  %0 = net.matmul %a, %b : (tensor<3xf32>, tensor<3x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @matmul_depth(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the summed dimension has size 3 on the left and 4 on the right}}
  %0 = net.matmul %a, %b transpose_rhs : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_batch(%a: tensor<5x2x3xf32>, %b: tensor<6x3x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{shapes [5] and [6] do not broadcast}}
  %0 = net.matmul %a, %b : (tensor<5x2x3xf32>, tensor<6x3x4xf32>) -> tensor<6x2x4xf32>
  return
}

// -----

func.func @linear_types(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>, %c: tensor<4xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.linear %a, %b, %c : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf16>) -> tensor<2x4xf32>
  return
}

// -----

func.func @linear_weight(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{expected an input [..., in] and a weight [out, in], got [2, 3] and [3, 4]}}
  %0 = net.linear %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @linear_scalar(%a: tensor<f32>, %b: tensor<4x1xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{got [] and [4, 1]}}
  %0 = net.linear %a, %b : (tensor<f32>, tensor<4x1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @linear_bias(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>, %c: tensor<3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the bias must have shape [4], got [3]}}
  %0 = net.linear %a, %b, %c : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<3xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @contract_extent(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{needs positive extents to sum over, got [0]}}
  %0 = net.contract %a by affine_map<(k) -> (k)>, %b by affine_map<(k) -> (k)> over [0] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @contract_lhs_map(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{expects a map from 1 indices to 1, got one from 2 to 1}}
  %0 = net.contract %a by affine_map<(i, k) -> (k)>, %b by affine_map<(k) -> (k)> over [3] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @contract_rhs_map(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{expects a map from 1 indices to 1, got one from 1 to 2}}
  %0 = net.contract %a by affine_map<(k) -> (k)>, %b by affine_map<(k) -> (k, k)> over [3] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @contract_types(%a: tensor<3xf32>, %b: tensor<3xf16>) {
  // expected-error @+1 {{cannot multiply 'f32' by 'f16' to give 'f32'}}
  %0 = net.contract %a by affine_map<(k) -> (k)>, %b by affine_map<(k) -> (k)> over [3] : (tensor<3xf32>, tensor<3xf16>) -> tensor<f32>
  return
}

// -----

// Only the extent of the sum makes this index too large.
#huge = affine_map<(k) -> (k * 1073741824)>
func.func @contract_overflow(%a: tensor<8xf32>) {
  // expected-error @+1 {{has a map whose arithmetic could overflow}}
  %0 = net.contract %a by #huge, %a by #huge over [1073741824]
      : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32>
  return
}
