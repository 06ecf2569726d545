// RUN: ferrule-opt %s --split-input-file --net-resize --verify-diagnostics | FileCheck %s
// RUN: ferrule-opt %s --split-input-file --net-resize="fix sizes=n=3" --verify-diagnostics | FileCheck %s --check-prefix=FIX

// CHECK: net.sizes = {n = [1, 9, 1, 2, 2, 1]}
// CHECK-LABEL: @batch(
// CHECK: net.expand %arg0 dims [0, -1] : tensor<9x4xf32>
// CHECK: net.reshape {{.*}} -> tensor<36xf32>
// CHECK-NOT: net.select
// CHECK: net.crop {{.*}} dims [0] output 0 : tensor<36xf32>

// FIX-LABEL: @batch(%arg0: tensor<3x4xf32>) -> tensor<12xf32> {
// FIX-NOT: net.expand
func.func @batch(%x: tensor<2x4xf32> {net.dims = ["n", ""]}) -> tensor<8xf32>
    attributes {net.ranges = {n = [1, 9]}} {
  %0 = net.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// The sum leaves out what lies beyond the size, and is divided by that size.
// CHECK-LABEL: @mean(
// CHECK: net.size 0
// CHECK: net.select
// CHECK: net.reduce sum
// CHECK: net.size 0
// CHECK-NOT: net.crop
func.func @mean(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<f32> {
  %0 = net.exp %x : tensor<4xf32>
  %1 = net.reduce mean %0 axes [0] : (tensor<4xf32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// -----

func.func @split(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<2x2xf32> {
  // expected-error @+1 {{dimension 'n' cannot vary: this op splits it}}
  %0 = net.reshape %x : (tensor<4xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @meets_a_fixed_size(%x: tensor<4xf32> {net.dims = ["n"]}, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{meets it with a tensor of a fixed size}}
  %0 = net.add %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @norm(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<4xf32> {
  // expected-error @+1 {{this op normalises along it}}
  %0 = net.layer_norm %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @minor(%x: tensor<2x4xf32> {net.dims = ["", "n"]}) -> tensor<8xf32> {
  %0 = net.reshape %x : (tensor<2x4xf32>) -> tensor<8xf32>
  // expected-error @+1 {{it does not lead its axis of an output}}
  return %0 : tensor<8xf32>
}

// -----

// expected-error @+1 {{to be written with one size of at least 2; got 4 and 5}}
func.func @two_sizes(%x: tensor<4x5xf32> {net.dims = ["n", "n"]}) -> tensor<4x5xf32> {
  return %x : tensor<4x5xf32>
}

// -----

// expected-error @+1 {{no input names it with a size in that range}}
func.func @outside(%x: tensor<4xf32> {net.dims = ["n"]}) -> tensor<4xf32>
    attributes {net.ranges = {n = [5, 9]}} {
  return %x : tensor<4xf32>
}
