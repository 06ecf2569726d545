// RUN: ferrule-opt %s --split-input-file --net-resize --verify-diagnostics | FileCheck %s
// RUN: ferrule-opt %s --split-input-file --net-resize="fix sizes=n=3" --verify-diagnostics | FileCheck %s --check-prefix=FIX

// CHECK: net.sizes = {n = [1, 9, 2, 1]}
// CHECK-LABEL: @batch(%arg0: tensor<9x4xf32>
// CHECK-SAME: tensor<36xf32> {net.dims = ["4 * n"]}
// CHECK-NEXT: net.reshape
// CHECK-NEXT: return

// FIX-LABEL: @batch(%arg0: tensor<3x4xf32>
// FIX-NEXT: net.reshape {{.*}} -> tensor<12xf32>
func.func @batch(%x: tensor<2x4xf32> {net.dims = ["n", ""]}) -> tensor<8xf32>
    attributes {net.ranges = {n = [1, 9]}} {
  %0 = net.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// The sum leaves out what lies beyond the size, and is divided by that size.
// CHECK-LABEL: @mean(
// CHECK: net.present ["n"]
// CHECK: net.select
// CHECK: net.reduce sum
// CHECK: net.size "n"
func.func @mean(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<f32> {
  %0 = net.exp %x : tensor<4xf32>
  %1 = net.reduce mean %0 axes [0] : (tensor<4xf32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// -----

// Padding would come between the rows.
// CHECK-LABEL: @minor(
// CHECK: net.gather
// FIX-LABEL: @minor(
// FIX-NOT: net.gather
func.func @minor(%x: tensor<2x4xf32> {net.dims = ["", "n"]}) -> tensor<8xf32> {
  %0 = net.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// The window must fit, which raises the least size.
// CHECK: net.sizes = {n = [3, 8, 8, 1]}
// CHECK-LABEL: @window(
// CHECK-SAME: {net.dims = ["", "", "n - 2"]}
// FIX-LABEL: @window(
func.func @window(%x: tensor<1x1x8xf32> {net.dims = ["", "", "n"]}, %w: tensor<1x1x3xf32>) -> tensor<1x1x6xf32> {
  %0 = net.conv %x, %w : (tensor<1x1x8xf32>, tensor<1x1x3xf32>) -> tensor<1x1x6xf32>
  return %0 : tensor<1x1x6xf32>
}

// -----

// The first branch that serves the sizes stays.
// CHECK-LABEL: @even(
// CHECK-NOT: @odd
// FIX-NOT: @even
// FIX-LABEL: @odd(
func.func @even(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<4xf32>
    attributes {net.ranges = {n = [1, 9]}, net.when = ["n % 2 == 0"]} {
  %0 = net.exp %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func @odd(%x: tensor<5xf32> {net.dims = ["n"]}) -> tensor<5xf32>
    attributes {net.ranges = {n = [1, 9]}} {
  %0 = net.neg %x : tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

func.func @meets_a_fixed_size(%x: tensor<4xf32> {net.dims = ["n"]}, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{dimension 'n' cannot vary: this op needs}}
  %0 = net.add %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error @+1 {{must be written with one size; got 4, and 5}}
func.func @two_sizes(%x: tensor<4x5xf32> {net.dims = ["n", "n"]}) -> tensor<4x5xf32> {
  return %x : tensor<4x5xf32>
}

// -----

// expected-error @+1 {{no input names it with a size in that range}}
func.func @outside(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<4xf32>
    attributes {net.ranges = {n = [5, 9]}} {
  return %x : tensor<4xf32>
}
