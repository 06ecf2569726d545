// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<8xi8>, %w: tensor<8xf8E4M3FN>) -> tensor<i32> {
  // expected-error @+1 {{cannot multiply 'i8' by 'f8E4M3FN' to give 'i32'}}
  %0 = net.contract %x by affine_map<(k) -> (k)>, %w by affine_map<(k) -> (k)> over [8] : (tensor<8xi8>, tensor<8xf8E4M3FN>) -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

func.func @main(%x: tensor<8xf32>, %w: tensor<8xf8E4M3FN>) -> tensor<f32> {
  // expected-error @+1 {{cannot multiply 'f32' by 'f8E4M3FN' to give 'f32'}}
  %0 = net.contract %x by affine_map<(k) -> (k)>, %w by affine_map<(k) -> (k)> over [8] : (tensor<8xf32>, tensor<8xf8E4M3FN>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @main(%x: tensor<8xf32>) -> tensor<8xi32> {
  // expected-error @+1 {{tensor of i8, ui8, f8E4M3FN or f8E5M2}}
  %0 = net.quantize %x : (tensor<8xf32>) -> tensor<8xi32>
  return %0 : tensor<8xi32>
}

// -----

func.func @main(%x: tensor<8xi32>, %zero: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{that is 4 or 8}}
  %0 = net.unpack %x, %x, %zero bits 3 : (tensor<8xi32>, tensor<8xi32>, tensor<8xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}
