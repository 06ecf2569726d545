// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @conv(
func.func @conv(%a: tensor<1x4x8xf32>, %b: tensor<6x4x3xf32>) {
  // CHECK: net.conv %arg0, %arg1 :
  %0 = net.conv %a, %b : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x6xf32>
  return
}

// CHECK-LABEL: @conv_options(
func.func @conv_options(%a: tensor<1x8x8x4xf32>, %b: tensor<6x2x3x3xf32>, %c: tensor<6xf32>) {
  // CHECK: net.conv %arg0, %arg1, %arg2 stride [2, 1] padding [1, 0] padding_end [0, 2] dilation [1, 2] channels_last groups 2 :
  %0 = net.conv %a, %b, %c stride [2, 1] padding [1, 0] padding_end [0, 2] dilation [1, 2] channels_last groups 2 : (tensor<1x8x8x4xf32>, tensor<6x2x3x3xf32>, tensor<6xf32>) -> tensor<1x4x6x6xf32>
  return
}

// CHECK-LABEL: @conv_3d(
func.func @conv_3d(%a: tensor<1x1x3x4x5xf16>, %b: tensor<2x1x2x2x2xf16>) {
  // CHECK: net.conv %arg0, %arg1 :
  %0 = net.conv %a, %b : (tensor<1x1x3x4x5xf16>, tensor<2x1x2x2x2xf16>) -> tensor<1x2x2x3x4xf16>
  return
}

// CHECK-LABEL: @conv_transposed(
func.func @conv_transposed(%a: tensor<1x4x8xf32>, %b: tensor<4x6x3xf32>) {
  // CHECK: net.conv %arg0, %arg1 stride [2] padding [1] transposed output_padding [1] :
  %0 = net.conv %a, %b stride [2] padding [1] transposed output_padding [1] : (tensor<1x4x8xf32>, tensor<4x6x3xf32>) -> tensor<1x6x16xf32>
  return
}

// CHECK-LABEL: @options_in_any_order(
func.func @options_in_any_order(%a: tensor<1x4x8xf32>, %b: tensor<6x2x3xf32>) {
  // CHECK: net.conv %arg0, %arg1 stride [2] groups 2 :
  %0 = net.conv %a, %b groups 2 stride [2] : (tensor<1x4x8xf32>, tensor<6x2x3xf32>) -> tensor<1x6x3xf32>
  return
}

// CHECK-LABEL: @matmul_broadcasts(
func.func @matmul_broadcasts(%a: tensor<5x1x2x3xf32>, %b: tensor<7x3x4xf32>) {
  // CHECK: net.matmul %arg0, %arg1 :
  %0 = net.matmul %a, %b : (tensor<5x1x2x3xf32>, tensor<7x3x4xf32>) -> tensor<5x7x2x4xf32>
  return
}

// CHECK-LABEL: @matmul_transposed(
func.func @matmul_transposed(%a: tensor<3x2xf32>, %b: tensor<4x3xf32>) {
  // CHECK: net.matmul %arg0, %arg1 transpose_lhs transpose_rhs :
  %0 = net.matmul %a, %b transpose_lhs transpose_rhs : (tensor<3x2xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return
}

// CHECK-LABEL: @linear(
func.func @linear(%a: tensor<5x2x3xf32>, %b: tensor<4x3xf32>, %c: tensor<4xf32>) {
  // CHECK: net.linear %arg0, %arg1, %arg2 :
  %0 = net.linear %a, %b, %c : (tensor<5x2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<5x2x4xf32>
  return
}

// CHECK-LABEL: @batch_norm(
func.func @batch_norm(%a: tensor<2x8x4xf16>, %b: tensor<4xf32>, %c: tensor<4xf32>, %d: tensor<4xf32>, %e: tensor<4xf32>) {
  // CHECK: net.batch_norm %arg0 mean %arg1 variance %arg2 scale %arg3 shift %arg4 channels_last :
  %0 = net.batch_norm %a mean %b variance %c scale %d shift %e channels_last : (tensor<2x8x4xf16>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x8x4xf16>
  return
}

// CHECK-LABEL: @group_norm(
func.func @group_norm(%a: tensor<2x4x8xf32>, %b: tensor<4xf32>) {
  // CHECK: net.group_norm %arg0 groups 2 shift %arg1 :
  %0 = net.group_norm %a groups 2 shift %b : (tensor<2x4x8xf32>, tensor<4xf32>) -> tensor<2x4x8xf32>
  return
}

// CHECK-LABEL: @instance_norm(
func.func @instance_norm(%a: tensor<2x8x4xf32>, %b: tensor<4xf32>) {
  // CHECK: net.instance_norm %arg0 scale %arg1 channels_last :
  %0 = net.instance_norm %a scale %b channels_last : (tensor<2x8x4xf32>, tensor<4xf32>) -> tensor<2x8x4xf32>
  return
}

// CHECK-LABEL: @layer_norm(
func.func @layer_norm(%a: tensor<2x4x8xf32>, %b: tensor<4x8xf32>) {
  // CHECK: net.layer_norm %arg0 scale %arg1 axis 1 :
  %0 = net.layer_norm %a scale %b axis 1 : (tensor<2x4x8xf32>, tensor<4x8xf32>) -> tensor<2x4x8xf32>
  return
}

// CHECK-LABEL: @rms_norm(
func.func @rms_norm(%a: tensor<2x8xf32>) {
  // CHECK: net.rms_norm %arg0 epsilon 2.500000e-01 :
  %0 = net.rms_norm %a epsilon 2.500000e-01 : (tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}

// CHECK-LABEL: @max_pool(
func.func @max_pool(%a: tensor<1x4x8xf32>) {
  // CHECK: net.max_pool %arg0 window [2] stride [2] dilation [2] ceil_mode :
  %0 = net.max_pool %a window [2] stride [2] dilation [2] ceil_mode : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>
  return
}

// CHECK-LABEL: @ceil_mode_drops_a_window_behind_the_input(
func.func @ceil_mode_drops_a_window_behind_the_input(%a: tensor<1x4x5xf32>) {
  // CHECK: net.max_pool %arg0 window [2] stride [2] padding [1] ceil_mode :
  %0 = net.max_pool %a window [2] stride [2] padding [1] ceil_mode : (tensor<1x4x5xf32>) -> tensor<1x4x3xf32>
  return
}

// CHECK-LABEL: @avg_pool(
func.func @avg_pool(%a: tensor<1x8x4xf32>) {
  // CHECK: net.avg_pool %arg0 window [3] stride [2] padding [1] channels_last count_padding :
  %0 = net.avg_pool %a window [3] stride [2] padding [1] channels_last count_padding : (tensor<1x8x4xf32>) -> tensor<1x4x4xf32>
  return
}
