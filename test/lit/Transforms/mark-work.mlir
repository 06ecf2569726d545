// RUN: ferrule-opt %s --split-input-file --net-resize --net-generalize --net-fuse --net-mark-work=store | FileCheck %s

// Rows stop at `m`, and the sum at `k`. Loads give zeros, so no mask is left.
// CHECK-LABEL: @product(
// CHECK: net.fusion {{.*}} ["m of 4", "k of 6"], ["m of 4", "3"]]}
// CHECK-NOT: net.select
// CHECK: net.contract {{.*}} {net.work = {{\[}}["m of 4"], ["3"], ["k of 6"]]}
func.func @product(%a: tensor<4x6xf32> {net.dims = ["m", "k"]}, %b: tensor<6x3xf32> {net.dims = ["k", ""]})
    -> tensor<4x3xf32> {
  %0 = net.matmul %a, %b : (tensor<4x6xf32>, tensor<6x3xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// -----

// An image between two convs is stored at its present size, and a strided
// reader needs no more of it than there is.
// CHECK-LABEL: @convs(
// CHECK-NOT: net.select
// CHECK: net.contract {{.*}} {net.work = {{\[}}[], ["h of 16"], ["w of 16"],
// CHECK-NOT: net.select
// CHECK: net.contract {{.*}} ["(h + 1) // 2 of 8"], ["(w + 1) // 2 of 8"],
func.func @convs(%x: tensor<1x16x16x8xf32> {net.dims = ["", "h", "w", ""]}, %k: tensor<8x8x3x3xf32>)
    -> tensor<1x8x8x8xf32> {
  %0 = net.conv %x, %k padding [1, 1] channels_last : (tensor<1x16x16x8xf32>, tensor<8x8x3x3xf32>) -> tensor<1x16x16x8xf32>
  %1 = net.conv %0, %k stride [2, 2] padding [1, 1] channels_last : (tensor<1x16x16x8xf32>, tensor<8x8x3x3xf32>) -> tensor<1x8x8x8xf32>
  return %1 : tensor<1x8x8x8xf32>
}
