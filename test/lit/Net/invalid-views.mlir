// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @reshape_size(%a: tensor<2x6xf32>) {
  // expected-error @+1 {{must keep the number of elements: the input has 12, the result 13}}
  %0 = net.reshape %a : (tensor<2x6xf32>) -> tensor<13xf32>
  return
}

// -----

func.func @element_type(%a: tensor<2x6xf32>) {
  // expected-error @+1 {{requires the same element type}}
  %0 = net.reshape %a : (tensor<2x6xf32>) -> tensor<12xf16>
  return
}

// -----

func.func @broadcast_mismatch(%a: tensor<3xf32>) {
  // expected-error @+1 {{cannot broadcast [3] to [4]}}
  %0 = net.broadcast %a : (tensor<3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @broadcast_shrinks(%a: tensor<3xf32>) {
  // expected-error @+1 {{cannot broadcast [3] to [1]}}
  %0 = net.broadcast %a : (tensor<3xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @slice_rank(%a: tensor<2x8xf32>) {
  // expected-error @+1 {{must keep the rank 2, got 1}}
  %0 = net.slice %a start [0, 0] : (tensor<2x8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @slice_starts(%a: tensor<2x8xf32>) {
  // expected-error @+1 {{'start' needs one entry for each of 2 dimensions, got 1}}
  %0 = net.slice %a start [0] : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// -----

func.func @slice_steps(%a: tensor<8xf32>) {
  // expected-error @+1 {{'step' needs one entry for each of 1 dimensions, got 2}}
  %0 = net.slice %a start [0] step [1, 1] : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @slice_stands_still(%a: tensor<8xf32>) {
  // expected-error @+1 {{has a step of 0 in dimension 0}}
  %0 = net.slice %a start [0] step [0] : (tensor<8xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @slice_starts_before(%a: tensor<8xf32>) {
  // expected-error @+1 {{leaves dimension 0 of size 8}}
  %0 = net.slice %a start [-1] : (tensor<8xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @slice_starts_behind(%a: tensor<8xf32>) {
  // expected-error @+1 {{leaves dimension 0 of size 8}}
  %0 = net.slice %a start [8] step [-1] : (tensor<8xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @slice_ends_behind(%a: tensor<8xf32>) {
  // expected-error @+1 {{leaves dimension 0 of size 8: it takes 4 elements from 2 in steps of 2}}
  %0 = net.slice %a start [2] step [2] : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @slice_ends_before(%a: tensor<8xf32>) {
  // expected-error @+1 {{it takes 4 elements from 2 in steps of -1}}
  %0 = net.slice %a start [2] step [-1] : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @remap_rank(%a: tensor<8xf32>) {
  // expected-error @+1 {{expects a map from 1 indices to 1, got one from 2 to 1}}
  %0 = net.remap %a by affine_map<(i, j) -> (i)> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @remap_symbol(%a: tensor<8xf32>) {
  // expected-error @+1 {{expects a map with no symbols, 32-bit constants and positive divisors}}
  %0 = net.remap %a by affine_map<(i)[s] -> (i + s)> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @remap_constant(%a: tensor<8xf32>) {
  // expected-error @+1 {{expects a map with no symbols, 32-bit constants and positive divisors}}
  %0 = net.remap %a by affine_map<(i) -> (i + 2147483648)> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @remap_divisor(%a: tensor<8xf32>) {
  // expected-error @+1 {{expects a map with no symbols, 32-bit constants and positive divisors}}
  %0 = net.remap %a by affine_map<(i) -> (i floordiv 0)> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @transpose_length(%a: tensor<2x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'order' needs one entry for each of 2 dimensions, got 1}}
  %0 = net.transpose %a order [0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @transpose_repeats(%a: tensor<2x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis 0 appears twice}}
  %0 = net.transpose %a order [0, 0] : (tensor<2x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @pad_low(%a: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'low' needs one entry for each of 1 dimensions, got 0}}
  %0 = net.pad %a low [] high [0] : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @pad_high(%a: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'high' needs one entry for each of 1 dimensions, got 2}}
  %0 = net.pad %a low [0] high [0, 0] : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @pad_removes_all(%a: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the result would have shape [0]}}
  %0 = net.pad %a low [-4] high [-4] : (tensor<8xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{a concat needs at least one input}}
  %0 = net.concat axis 0 : () -> tensor<1xf32>
  return
}

// -----

func.func @concat_axis(%a: tensor<8xf32>, %b: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{axis 1 is out of range}}
  %0 = net.concat %a, %a axis 1 : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  return
}

// -----

func.func @concat_types(%a: tensor<8xf32>, %b: tensor<8xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type}}
  %0 = net.concat %a, %b axis 0 : (tensor<8xf32>, tensor<8xf16>) -> tensor<16xf32>
  return
}

// -----

func.func @concat_shapes(%a: tensor<2x3xf32>, %b: tensor<4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{shapes [2, 3] and [4, 3] may differ only along axis 1}}
  %0 = net.concat %a, %b axis -1 : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @concat_ranks(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{shapes [2, 3] and [2] may differ only along axis 1}}
  %0 = net.concat %a, %b axis 1 : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x4xf32>
  return
}

// -----

#huge = affine_map<(i) -> ((((i * 2147483647) floordiv 2 * 2147483647) floordiv 2 * 2147483647) mod 8)>
func.func @remap_overflow(%a: tensor<8xf32>) {
  // expected-error @+1 {{has a map whose arithmetic could overflow}}
  %0 = net.remap %a by #huge : (tensor<8xf32>) -> tensor<8xf32>
  return
}
