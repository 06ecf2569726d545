// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @dynamic(%a: tensor<?xf32>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<?xf32>
  return
}

// -----

func.func @empty(%a: tensor<0xf32>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<0xf32>
  return
}

// -----

func.func @doubles(%a: tensor<8xf64>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<8xf64>
  return
}

// -----

func.func @conditions(%a: tensor<8xi1>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<8xi1>
  return
}

// -----

func.func @encoded(%a: tensor<8xf32, "sparse">) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<8xf32, "sparse">
  return
}

// -----

func.func @too_many_dimensions(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @too_many_elements(%a: tensor<16777216x16777217xf32>) {
  // expected-error @+1 {{must be statically shaped, non-empty tensor}}
  %0 = net.relu %a : tensor<16777216x16777217xf32>
  return
}

// -----

func.func @promotion(%a: tensor<8xf32>, %b: tensor<8xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.add %a, %b : (tensor<8xf32>, tensor<8xf16>) -> tensor<8xf32>
  return
}

// -----

func.func @shapes(%a: tensor<2x8xf32>, %b: tensor<2xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{shapes [2, 8] and [2] do not broadcast}}
  %0 = net.mul %a, %b : (tensor<2x8xf32>, tensor<2xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @huge_result(%a: tensor<33554432x1xf32>, %b: tensor<33554432xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{which is empty or too large}}
  %0 = net.add %a, %b : (tensor<33554432x1xf32>, tensor<33554432xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @compare_types(%a: tensor<8xf32>, %b: tensor<8xbf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.compare lt %a, %b : (tensor<8xf32>, tensor<8xbf16>) -> tensor<8xi1>
  return
}

// -----

func.func @select_types(%a: tensor<8xi1>, %b: tensor<8xf32>, %c: tensor<8xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.select %a, %b, %c : (tensor<8xi1>, tensor<8xf32>, tensor<8xf16>) -> tensor<8xf32>
  return
}

// -----

func.func @select_condition(%a: tensor<8xf32>, %b: tensor<8xf32>, %c: tensor<8xf32>) {
  // expected-error @+1 {{operand #0 must be statically shaped, non-empty tensor of i1}}
  %0 = net.select %a, %b, %c : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @logic_on_floats(%a: tensor<8xf32>, %b: tensor<8xf32>) {
  // expected-error @+1 {{operand #0 must be statically shaped, non-empty tensor of i32, i64 or i1}}
  %0 = net.and %a, %b : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @cast_shape(%a: tensor<8xf32>) {
  // expected-error @+1 {{requires the same shape}}
  %0 = net.cast %a : (tensor<8xf32>) -> tensor<4xf16>
  return
}

// -----

func.func @sparse_constant() {
  // expected-error @+1 {{must be written as dense<...>}}
  %0 = net.constant sparse<[[0]], [1.0]> : tensor<8xf32>
  return
}
