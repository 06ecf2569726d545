// RUN: ferrule-opt %s --net-generalize --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>
!w = tensor<32x32x3xf32>
!short = tensor<1x32x4xf32>
!long = tensor<1x32x4096xf32>
!wide = tensor<1x65536xf32>

// CHECK-LABEL: @few_positions(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.normalize
// CHECK: net.mish
// CHECK-NEXT: net.yield
func.func @few_positions(%x: !short, %w: !w) -> !short {
  %0 = net.conv %x, %w padding [1] : (!short, !w) -> !short
  %1 = net.group_norm %0 groups 4 : (!short) -> !short
  %2 = net.mish %1 : !short
  return %2 : !short
}

// CHECK-LABEL: @many_positions(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.fusion
// CHECK: net.normalize
// CHECK: net.mish
func.func @many_positions(%x: !long, %w: !w) -> !long {
  %0 = net.conv %x, %w padding [1] : (!long, !w) -> !long
  %1 = net.group_norm %0 groups 4 : (!long) -> !long
  %2 = net.mish %1 : !long
  return %2 : !long
}

// CHECK-LABEL: @row_too_long_for_a_block(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.softmax
// CHECK-NEXT: net.yield
func.func @row_too_long_for_a_block(%x: tensor<1x4xf32>, %w: tensor<65536x4xf32>) -> !wide {
  %0 = net.linear %x, %w : (tensor<1x4xf32>, tensor<65536x4xf32>) -> !wide
  %1 = net.softmax %0 axes [1] : (!wide) -> !wide
  return %1 : !wide
}

// CHECK-LABEL: @value_skips_the_row_op(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.softmax
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @value_skips_the_row_op(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.softmax %0 axes [1] : (!m) -> !m
  %2 = net.add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @second_row_op(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.normalize
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.softmax
// CHECK-NEXT: net.yield
func.func @second_row_op(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.layer_norm %0 : (!m) -> !m
  %2 = net.softmax %1 axes [1] : (!m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @norm_before_its_reader(
// CHECK: net.fusion
// CHECK: net.normalize
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
func.func @norm_before_its_reader(%x: !m, %w: !m) -> !m {
  %0 = net.layer_norm %x : (!m) -> !m
  %1 = net.linear %0, %w : (!m, !m) -> !m
  return %1 : !m
}

// A tensor-core tile holds whole rows of each product, and so takes the softmax.
// CHECK-LABEL: @many_small_products(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.softmax
!windows = tensor<4096x48x48xf32>
func.func @many_small_products(%a: !windows, %b: !windows) -> !windows {
  %0 = net.matmul %a, %b : (!windows, !windows) -> !windows
  %1 = net.softmax %0 axes [2] : (!windows) -> !windows
  return %1 : !windows
}
