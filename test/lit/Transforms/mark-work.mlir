// RUN: ferrule-opt %s --net-resize --net-fuse --net-mark-leads | FileCheck %s

// Rows may stop at `m`, and the sum at `k`. What is summed later is made in full.
// CHECK: net.sizes = {k = {{.*}}, m =
// CHECK: net.contract {{.*}} {net.leads = array<i64: 1, -1, 0>}
// CHECK: net.yield {{.*}} {net.leads = array<i64: 1, -1>}
// CHECK: net.yield {{.*}} {net.leads = array<i64: -1, -1>}
func.func @main(%a: tensor<4x6xf32> {net.dims = ["m", "k"]}, %b: tensor<6x3xf32> {net.dims = ["k", ""]})
    -> (tensor<4x3xf32>, tensor<6x3xf32>) {
  %0 = net.matmul %a, %b : (tensor<4x6xf32>, tensor<6x3xf32>) -> tensor<4x3xf32>
  %1 = net.exp %b : tensor<6x3xf32>
  return %0, %1 : tensor<4x3xf32>, tensor<6x3xf32>
}
