// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @input_rank(%a: tensor<4x8xf32>, %b: tensor<6x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the input needs a batch, channels and 1 to 3 spatial dimensions, got rank 2}}
  %0 = net.conv %a, %b : (tensor<4x8xf32>, tensor<6x4xf32>) -> tensor<4x6xf32>
  return
}

// -----

func.func @input_size(%a: tensor<1x4x2147483648xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the input's sizes must fit in 32 bits}}
  %0 = net.conv %a, %b : (tensor<1x4x2147483648xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @element_types(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{operands must have one element type, got 'f32' and 'f16'; convert with net.cast}}
  %0 = net.conv %a, %b : (tensor<1x4x8xf32>, tensor<6x4x3xf16>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @weight_rank(%a: tensor<1x4x8xf32>, %b: tensor<6x4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the weight must have the input's rank 3, got 2}}
  %0 = net.conv %a, %b : (tensor<1x4x8xf32>, tensor<6x4xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @list_length(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'stride' needs one entry for each of 1 spatial dimensions, got 2}}
  %0 = net.conv %a, %b stride [1, 1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @stride(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'stride' must be at least 1, got [0]}}
  %0 = net.conv %a, %b stride [0] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @dilation(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'dilation' must be at least 1, got [0]}}
  %0 = net.conv %a, %b dilation [0] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @padding(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'padding' must be at least 0, got [-1]}}
  %0 = net.conv %a, %b padding [-1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @padding_end(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'padding_end' must be at least 0, got [-1]}}
  %0 = net.conv %a, %b padding_end [-1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @wide_attribute(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+1 {{whose values fit in 32 bits}}
  %0 = net.conv %a, %b stride [2147483648] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @no_groups(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+1 {{attribute 'groups' failed to satisfy constraint}}
  %0 = net.conv %a, %b groups 0 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @groups(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{4 groups do not divide the weight's first dimension, 6}}
  %0 = net.conv %a, %b groups 4 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @channels(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the weight takes 8 input channels, but the input has 4}}
  %0 = net.conv %a, %b groups 2 : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @transposed_channels(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the weight takes 6 input channels, but the input has 4}}
  %0 = net.conv %a, %b transposed : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @bias(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>, %c: tensor<4xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the bias must have shape [6], got [4]}}
  %0 = net.conv %a, %b, %c : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<4xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @window(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the window spans 9 elements in spatial dimension 0, but the padded input has 8}}
  %0 = net.conv %a, %b dilation [4] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @output_padding_alone(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'output_padding' needs 'transposed'}}
  %0 = net.conv %a, %b output_padding [1] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// -----

func.func @negative_output_padding(%a: tensor<1x4x8xf32>, %b: tensor<4x6x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'output_padding' must be at least 0, got [-1]}}
  %0 = net.conv %a, %b transposed output_padding [-1] : (tensor<1x4x8xf32>, tensor<4x6x3xf32>) -> tensor<1x6x9xf32>
  return
}

// -----

func.func @large_output_padding(%a: tensor<1x4x8xf32>, %b: tensor<4x6x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'output_padding' must be less than the stride or the dilation (2), got 2}}
  %0 = net.conv %a, %b stride [2] transposed output_padding [2] : (tensor<1x4x8xf32>, tensor<4x6x3xf32>) -> tensor<1x6x19xf32>
  return
}

// -----

func.func @trimmed_to_nothing(%a: tensor<1x4x8xf32>, %b: tensor<4x6x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the result would have shape [1, 6, 0], which is empty or too large}}
  %0 = net.conv %a, %b padding [5] transposed : (tensor<1x4x8xf32>, tensor<4x6x3xf32>) -> tensor<1x6x1xf32>
  return
}

// -----

func.func @result(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{inferred type(s) 'tensor<1x6x6xf32>' are incompatible}}
  %0 = net.conv %a, %b : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x8xf32>
  return
}
